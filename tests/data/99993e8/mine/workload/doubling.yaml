_target_: runner.workloads.kernel.Kernel
inputs: ops.py:make
function: ops.py:double
reference: ops.py:plain
