# Measures dividing each row by its root mean square, and multiplying it by a weight. The size is a row's length.
_target_: runner.workloads.rmsnorm.RmsNorm
sizes: {small: 256, medium: 4096, large: 65536, huge: 4194304}
rows: 256
