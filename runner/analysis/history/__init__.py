"""Follows each task through the stored sweeps, and finds where its time changed for good."""
