"""Worker processes, the schedule of their rounds, and device locks."""
