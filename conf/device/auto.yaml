# The best device that the framework has.
kind: auto
index: 0  # or all, a task for each; device=auto:1 is short for both keys
together: false  # true runs the devices' tasks at the same moment
