mesh: {data: 2, model: 2}
shard:
  input_ids: [data, null]
  "*.wte.weight": [model, null]
  "*.attn.c_attn.weight": [null, model]
  "*.mlp.c_fc.weight": [null, model]
