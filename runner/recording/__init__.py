"""Turns a trace of torch's profiler into a suite. The steps that need torch itself are in backends/torch/rebuild.py."""
