# k_proj and v_proj follow q_proj. Devices that share a key-value head each hold all of it.
mesh: {data: 2, model: 2}
shard:
  input_ids: [data, null]
  "*.embed_tokens.weight": [model, null]
  "*.q_proj.weight": [model, null]
  "*.gate_proj.weight": [model, null]
  lm_head.weight: [model, null]
