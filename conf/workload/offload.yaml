# Device to host, wait, back to the device, wait, by the framework's asynchronous path. The size is the bytes.
_target_: runner.workloads.offload.Offload
sizes: {small: 64KB, medium: 4MB, large: 256MB, huge: 8GB}
