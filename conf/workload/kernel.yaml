# Measures your own function on inputs that the harness holds, so it can check far more than with workload=custom.
_target_: runner.workloads.user.kernel.Kernel
sizes: {small: 128, medium: 512, large: 2048, huge: 32768}

inputs: null     # This FILE.py:NAME takes any of size, device, dtype and the args, and returns the inputs.
function: null   # This FILE.py:NAME or package.module:name is timed. It takes the inputs, and then any of the args.
reference: null  # Name a second such function, whose output is taken to be correct.
flops: null      # Give one iteration's FLOPs as a number, or as FILE.py:NAME of a function of the size.
items: null      # Give how many things one iteration handles: a number, '${size}', or FILE.py:NAME of a function.
unit: items      # This is what those things are called. With `tokens`, the rate is shown in tokens/s.
tolerance: null  # This is the relative error allowed. null derives it from the dtype and the reference.
mutates: []      # List the positions of the inputs that the function may write. They are checked as outputs.
args: {}         # workload.args.NAME=VALUE passes a value to each function that has a parameter NAME.
