# Your own function. It takes any of size, device, dtype and the args, sets up, and returns what is to be timed.
_target_: runner.workloads.user.custom.Custom
sizes: {small: 128, medium: 512, large: 2048, huge: 32768}

function: null   # FILE.py:NAME
reference: null  # a second such function, whose output is the right one
flops: null      # per iteration: a number, or FILE.py:NAME of a function of the size
bytes: null
tolerance: null  # the relative error allowed against the reference; null follows the dtype
args: {}         # workload.args.NAME=VALUE
