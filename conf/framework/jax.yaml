# Runs on JAX. It ranks after NumPy, so framework=auto never picks it.
_target_: runner.backends.jax.JaxBackend
rank: 5
python: null  # Name another interpreter for the workers. It needs only NumPy and the framework.
compile: {}   # These arguments go to jax.jit.
