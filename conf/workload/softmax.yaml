# Measures a softmax along each row. The size is a row's length.
_target_: runner.workloads.softmax.Softmax
sizes: {small: 256, medium: 4096, large: 65536, huge: 4194304}
rows: 256
