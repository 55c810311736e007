# An Apple GPU.
kind: mps
index: 0  # or all, a task for each; device=mps:1 is short for both keys
together: false
