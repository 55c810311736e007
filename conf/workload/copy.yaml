# One copy. The size is its bytes.
_target_: runner.workloads.copy.Copy
sizes: {small: 64KB, medium: 4MB, large: 256MB, huge: 8GB, peak: [64MB, 256MB, 1GB]}

# h2d, d2h: host to device, and back    d2d: within the device    shm: from POSIX shared memory
# p2p: to another device                bidir: both ways at once  fanout: one host buffer to several devices
route: h2d
source: reuse  # new allocates and fills a source for every copy, untimed
out: reuse     # new lets the copy allocate its destination, timed
pinned: true   # page-locked host memory, where there is any
devices: all   # for fanout and peer=all; on a CPU, all is 2
peer: null     # for p2p; null is the next device, and all is every pair of devices
sender: null   # for p2p on a CPU, which of its devices sends
