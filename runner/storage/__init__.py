"""The sweep folder, which is the truth, and MLflow, which mirrors it."""
