# Measures pointwise arithmetic. The size is the elements of each array, or its bytes, as in 64MB.
_target_: runner.workloads.pw.Pointwise
sizes: {small: 16384, medium: 1048576, large: 16777216, huge: 2147483648, peak: [64MB, 256MB, 1GB]}

op: add       # add is a + b, add_square is t = a + b; t * t, and mul_add is a * b + c.
out: new      # reuse writes into an existing array.
chain: false  # true makes each output the next iteration's input.
