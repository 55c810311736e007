# An NVIDIA GPU, or an AMD one under ROCm.
kind: cuda
index: 0  # or all, a task for each; device=cuda:1 is short for both keys
together: false  # true runs the devices' tasks at the same moment
