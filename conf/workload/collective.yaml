# One operation among several processes, on torch.distributed. The size is the bytes of the whole array.
_target_: runner.workloads.collective.Collective
sizes: {small: 64KB, medium: 4MB, large: 256MB, huge: 4GB}
op: all_reduce  # or all_gather, reduce_scatter, broadcast, all_to_all
ranks: null     # on each node; null is one for each device, and 2 on a CPU
