"""One file a workload: its inputs, its operation and its cost."""
