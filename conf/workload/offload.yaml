# Measures moving a buffer to the host and back by the framework's asynchronous path, with a wait after each half.
# The size is the buffer's bytes.
_target_: runner.workloads.offload.Offload
sizes: {small: 64KB, medium: 4MB, large: 256MB, huge: 8GB}
