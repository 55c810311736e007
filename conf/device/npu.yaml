# An Ascend NPU.
kind: npu
index: 0  # or all, a task for each; device=npu:1 is short for both keys
together: false  # true runs the devices' tasks at the same moment
