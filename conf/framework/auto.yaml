# Uses the installed framework that has the lowest `rank` in its file.
_target_: null
python: null  # Name another interpreter for the workers. It needs only NumPy and the framework.
compile: {}   # Under mode=compiled, these arguments go to the framework's compiler.
