# Looks random rows up in a table. The size is a row's length.
_target_: runner.workloads.embedding.Embedding
sizes: {small: 64, medium: 512, large: 4096, huge: 32768}
rows: 256
vocab: 32000  # the rows of the table
