mesh: {data: 2, model: 2}
shard:
  input_ids: [data, null]
  "*.word_embeddings.weight": [model, null]
  "*.query.weight": [model, null]
  "*.intermediate.dense.weight": [model, null]
