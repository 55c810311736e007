"""The child process: it sets one task up, times it and checks it. It needs only NumPy and its framework."""
