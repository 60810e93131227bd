mesh: {model: 4}
shard:
  x: [null, null]
  up.weight: [null, model]
