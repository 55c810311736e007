"""The values and small functions that every layer shares: tasks, results, notices, statistics and units."""
