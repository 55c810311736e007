include: node
blocks:
  - {label: our mark, workload: copy, size: 64MB, device.index: all, expect.gbps.min: 0.001} # take it from a good node
