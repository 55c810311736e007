# JAX. It ranks after NumPy, so framework=auto never picks it.
_target_: runner.backends.jax.JaxBackend
rank: 5
python: null  # another interpreter for the workers; it needs only NumPy and the framework
compile: {}   # arguments for jax.jit
