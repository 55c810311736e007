blocks:
  - {workload: mm, size: 16, framework: [torch, tinygrad, paddle, jax, numpy]}
  - {workload: mm, size: 16, framework: torch, passes: both, profile: true}
  - {workload: softmax, size: 16, framework: numpy, measure.duration: 0.2s}
  - {workload: attention, size: 16, framework: numpy, label: attend, expect.time_s.max: 1e-9}
  - {workload: collective, size: 4KB, framework: torch}
  - {workload: kernel, size: 8, framework: numpy, workload.inputs: "ops.py:fixed", workload.function: "ops.py:double"}
  - workload: kernel
    size: 8
    framework: numpy
    workload.inputs: ops.py:make
    workload.function: ops.py:triple
    workload.reference: ops.py:plain
  - {workload: module, size: 8, framework: torch, workload.module: "nets.py:linear", workload.inputs: "nets.py:batch"}
  - {workload: pw, size: [8, 16, 24, 32], framework: numpy}
  - {workload: doubling, size: [3, 4], framework: numpy}
  - {workload: rmsnorm, size: 8, framework: [torch, jax]}
  - {workload: module, size: 4, framework: torch, workload.module: "nets.py:linear", workload.inputs: "nets.py:batch"}
