"""The child process, which sets one task up, times it and checks it. It needs only NumPy and its framework."""
