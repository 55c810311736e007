# The host itself.
kind: cpu
index: 0
