# rows×N times N×N, then broadcast adds of a 1×N row: shows whether a framework fuses. The size is N.
_target_: runner.workloads.mm_pw.MatmulPointwise
sizes: {small: 256, medium: 1024, large: 4096, huge: 32768}

rows: 64
adds: 5
chain: false  # true feeds each iteration the last one's output, the matrix being the identity
