# PaddlePaddle.
_target_: runner.backends.paddle.PaddleBackend
rank: 3
python: null  # another interpreter for the workers; it needs only NumPy and the framework
compile: {}   # arguments for to_static: framework.compile.full_graph=true
