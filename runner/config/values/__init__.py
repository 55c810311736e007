"""The config's keys and types, and how a value is read from text and written back."""
