# Measures one call of one of torch's operators. The call has the shapes, so `size` does not apply.
_target_: runner.workloads.operator.Operator
call: null  # Write it as aten.linear(float[8,512], float[2048,512], None). `float` is the task's dtype.
