# M×K times K×N. The size is N.
_target_: runner.workloads.mm.Matmul
sizes: {small: 128, medium: 512, large: 1536, huge: 32768, peak: [256, 512, 1024, 2048, 4096, 8192]}

m: null       # null is N
k: null       # null is N
layout: nn    # nt is x @ w.T, as a linear layer stores its weight
out: new      # reuse writes into an existing array
chain: false  # true feeds each iteration the last one's output, the matrix being the identity
matrices: 1   # a batch of such products, each with its own two matrices
