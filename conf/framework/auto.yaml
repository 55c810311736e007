# The first installed of the others, by rank.
_target_: null
python: null  # another interpreter for the workers; it needs only NumPy and the framework
compile: {}   # arguments for its compiler, under mode=compiled
