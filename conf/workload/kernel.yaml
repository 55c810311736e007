# Your own function, of inputs that the harness owns: so it can check far more than of a custom one.
_target_: runner.workloads.user.kernel.Kernel
sizes: {small: 128, medium: 512, large: 2048, huge: 32768}

inputs: null     # FILE.py:NAME; it takes any of size, device, dtype and the args, and returns the arguments
function: null   # FILE.py:NAME or package.module:name; one iteration. It may name args after the inputs
reference: null  # a second such function, whose output is the right one
flops: null      # per iteration: a number, or FILE.py:NAME of a function of the size
tolerance: null  # the relative error allowed; null works out what is fair for the reference
mutates: []      # the positions of the inputs that it may write; they count as outputs
args: {}         # workload.args.NAME=VALUE
