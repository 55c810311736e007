# A torch or Paddle module: give module and inputs, or a KernelBench problem.
_target_: runner.workloads.user.module.Module
sizes: {small: 128, medium: 512, large: 2048, huge: 32768}

module: null     # FILE.py:NAME; it takes any of size, device, dtype and the args, and returns the module
inputs: null     # a second such function, which returns the arguments
reference: null  # makes a module whose output is the right one; null is its own eager run in float64
problem: null    # FILE.py with Model, get_inputs and get_init_inputs, or a pattern such as 'level1/*.py'
solution: null   # FILE.py with that problem's ModelNew
tolerance: null  # the relative error allowed; null works out what is fair
args: {}         # workload.args.NAME=VALUE; of a problem, it replaces a constant of the file
