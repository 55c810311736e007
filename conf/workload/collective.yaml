# Measures one operation among several processes on torch.distributed. The size is the bytes of the whole array.
_target_: runner.workloads.collective.Collective
sizes: {small: 64KB, medium: 4MB, large: 256MB, huge: 4GB}
op: all_reduce  # The others are all_gather, reduce_scatter, broadcast and all_to_all.
ranks: null     # Each node runs this many processes. null means one for each device, or 2 on a CPU.
