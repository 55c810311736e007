"""Measures tensorbench against its targets, side by side with what people would use instead."""
