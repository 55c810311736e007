# Measures looking up random rows in a table. The size is a row's length.
_target_: runner.workloads.embedding.Embedding
sizes: {small: 64, medium: 512, large: 4096, huge: 32768}
rows: 256     # This many rows are looked up.
vocab: 32000  # The table has this many rows.
