"""Decides whether an output, or a gradient, is right."""
