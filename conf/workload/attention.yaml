# Scaled dot-product attention, with no projections. The size is the queries; 1 decodes against a cache.
_target_: runner.workloads.attention.Attention
sizes: {small: 128, medium: 512, large: 2048, huge: 32768}
batch: 1
heads: 8
kv_heads: null  # must divide heads; null is heads
head_dim: 64
kv_len: null    # the keys; null is the size
causal: false   # true lets the last query see the last key, and each one before it one key less
