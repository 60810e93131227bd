# Megatron's plan over `model`. The axis that splits the batch splits the experts too.
mesh: {data: 4, model: 2}
shard:
  input_ids: [data, null]
  "*.embed_tokens.weight": [model, null]
  "*.q_proj.weight": [model, null]
  "*.experts.gate_up_proj": [data, model, null]
  "*.experts.down_proj": [data, null, model]
  lm_head.weight: [model, null]
