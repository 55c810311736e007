# The host itself.
kind: cpu
index: 0
together: false
