"""Computes rankings, comparisons, history and outliers from results. It formats nothing: render/ does."""
