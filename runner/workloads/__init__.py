"""Holds one workload in each file. A workload defines its inputs, the operation to time, and that operation's cost."""
