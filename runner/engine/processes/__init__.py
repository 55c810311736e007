"""Starts worker processes, talks to them, and ends them."""
