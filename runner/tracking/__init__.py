"""Mirrors sweeps from their folders to MLflow. Only this package imports MLflow."""
