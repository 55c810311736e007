"""Compares hosts and devices with each other, to find those that are slow or faulty."""
