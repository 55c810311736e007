# Measures one copy. The size is the number of bytes copied.
_target_: runner.workloads.copy.Copy
sizes: {small: 64KB, medium: 4MB, large: 256MB, huge: 8GB, peak: [64MB, 256MB, 1GB]}

# The route says where the bytes go:
#   h2d     from the host to the device
#   d2h     from the device to the host
#   d2d     within the device
#   shm     from POSIX shared memory to the device
#   p2p     from the device to another device
#   bidir   h2d and d2h at once
#   fanout  from one host buffer to several devices
route: h2d
source: reuse  # new allocates and fills a source for every copy, which is not timed.
out: reuse     # new makes each copy allocate its destination, which is timed.
pinned: true   # true uses page-locked host memory, if the framework and the device have it.
devices: all   # fanout and peer=all use this many devices. On a CPU, all means 2.
peer: null     # p2p copies to this device. null means the next device, and all makes a task for every pair.
sender: null   # On a CPU, p2p copies from this device. Elsewhere, set device.index.
