"""Reads and writes a sweep's folder. It holds all results; MLflow has only a copy."""
