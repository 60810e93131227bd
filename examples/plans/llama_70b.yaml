# 512 devices. Each of 8 replicas has its parameters and optimizer state split over 64.
mesh: {replica: 8, data: 8, model: 8}
shard:
  input_ids: [[replica, data], null]
  "*.embed_tokens.weight": [model, null]
  "*.q_proj.weight": [model, null]
  "*.gate_proj.weight": [model, null]
  lm_head.weight: [model, null]
fsdp: data
precision: {compute: bf16}
