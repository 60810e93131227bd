# 512 devices. Each stage's 2 replicas have its parameters and optimizer state split over 64.
mesh: {stage: 4, replica: 2, data: 8, model: 8}
stages: stage
microbatches: 16
shard:
  input_ids: [[replica, data], null]
  "*.embed_tokens.weight": [model, null]
  "*.q_proj.weight": [model, null]
  "*.gate_proj.weight": [model, null]
  lm_head.weight: [model, null]
fsdp: data
precision: {compute: bf16}
