"""Timing, checking, statistics and what is known about the machine."""
