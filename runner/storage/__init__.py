"""The sweep folder, which is the truth."""
