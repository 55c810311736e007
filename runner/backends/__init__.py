"""The `Backend` interface, and one implementation for each framework. No other package imports a framework."""
