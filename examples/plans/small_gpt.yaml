mesh: {data: 2, model: 2}
shard:
  tokens: [data, null]
  embedding.weight: [model, null]
  "*.qkv.weight": [model, null]
  "*.up.weight": [model, null]
