"""Runs one call of an operator of `torch.ops`, for `workload=operator`. Start at operation.py."""
