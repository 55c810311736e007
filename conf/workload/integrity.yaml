# A stress test for copies that corrupt or race: first → scratch → second, every byte compared. The size is the bytes.
_target_: runner.workloads.integrity.Integrity
sizes: {small: 64KB, medium: 2MB, large: 32MB, huge: 256MB}

parallel: 4         # processes that share the device
repeat: 1000        # trips of each
sync_create: true   # wait for a tensor's creation before copying it
same_stream: false  # copy on the stream that created them; with both false, the race is real
raw: false          # torch only: scratch and copies through raw pointers
inject: 0           # flip one bit in this many trips, to see the check work
