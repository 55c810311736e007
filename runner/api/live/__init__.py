"""Measures functions in the caller's own process: `measure`, `ab` and the pytest fixture."""
