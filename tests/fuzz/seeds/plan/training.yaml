mesh: {data: 2, model: 3}
shard:
  x: [data, null]
  "*.0.w": {dims: [null, [model, "?"]], priority: 1}
fsdp: data
regather: false
microbatches: 2
bucket_bytes: 1.5 MiB
optimizer: {kind: adamw, lr: 0.01, betas: [0.9, 0.99], groups: [{params: "h.*", eps: 1e-8}]}
clip_norm: 1
precision: {compute: f16, reduce: f32}
seed: 7
