# Every framework that is installed, a task for each.
_target_: null
python: null  # another interpreter for the workers; it needs only NumPy and the framework
compile: {}   # arguments for their compilers, under mode=compiled
