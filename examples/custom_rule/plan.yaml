mesh: {data: 2, model: 2}
shard:
  x: [data, null]
  up: [null, model]
optimizer: {kind: adamw, lr: 0.01}
rules: snake_code.rules
