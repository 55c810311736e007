# An Intel GPU in torch, a Kunlun in Paddle.
kind: xpu
index: 0  # or all, a task for each; device=xpu:1 is short for both keys
together: false  # true runs the devices' tasks at the same moment
