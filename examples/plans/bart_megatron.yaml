# The encoder, the decoder and the head all use model.shared.weight.
mesh: {data: 2, model: 2}
shard:
  input_ids: [data, null]
  model.shared.weight: [model, null]
  "*.q_proj.weight": [model, null]
  "*.fc1.weight": [model, null]
