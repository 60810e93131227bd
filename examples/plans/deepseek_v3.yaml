# 2,048 devices. Each stage's 2 replicas spread a layer's 256 experts over 64.
mesh: {stage: 16, replica: 2, data: 64}
stages: stage
microbatches: 32
shard:
  input_ids: [[replica, data], null]
  "*.experts.*": [data, null, null]
fsdp: [replica, data]
recompute: true
precision: {compute: bf16}
