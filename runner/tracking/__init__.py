"""The mirror of a sweep in MLflow. Only this package imports MLflow."""
