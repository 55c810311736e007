# Makes a task for each framework that is installed.
_target_: null
python: null  # Name another interpreter for the workers. It needs only NumPy and the framework.
compile: {}   # Under mode=compiled, these arguments go to each framework's compiler.
