# Measures scaled dot-product attention, without projections. The size is the number of queries.
# size=1 with a kv_len is one step of decoding against a cache.
_target_: runner.workloads.attention.Attention
sizes: {small: 128, medium: 512, large: 2048, huge: 32768}
batch: 1
heads: 8
kv_heads: null  # This must divide heads. null means the same as heads.
head_dim: 64
kv_len: null    # This is the number of keys. null means the same as the size.
causal: false   # With true, the last query sees every key, and each earlier query sees one key fewer.
window: null    # With causal, a query sees only this many keys: its own and those before it. null means all.
