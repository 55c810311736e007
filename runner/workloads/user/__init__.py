"""Holds the workloads that run the user's own code: kernel, module and custom."""
