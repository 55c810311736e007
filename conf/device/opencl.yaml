# An OpenCL device, in tinygrad.
kind: opencl
index: 0  # or all, a task for each; device=opencl:1 is short for both keys
together: false  # true runs the devices' tasks at the same moment
