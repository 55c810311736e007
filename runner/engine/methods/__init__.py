"""The ways of measuring. Each file says which tasks run at the same time, and when they have run enough."""
