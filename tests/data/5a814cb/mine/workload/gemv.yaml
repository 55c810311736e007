_target_: runner.workloads.mm.Matmul
m: 1
