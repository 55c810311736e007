# Runs on PaddlePaddle.
_target_: runner.backends.paddle.PaddleBackend
rank: 3
python: null  # Name another interpreter for the workers. It needs only NumPy and the framework.
compile: {}   # These arguments go to paddle.jit.to_static, as in framework.compile.full_graph=true.
