"""Holds the `Backend` interface and its implementation for each framework. No other package imports a framework."""
