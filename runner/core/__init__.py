"""The values that every layer shares: tasks, results, what is declared, statistics and units."""
