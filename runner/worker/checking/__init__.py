"""Checks the outputs of the user's code: one process records them, and another runs the reference."""
