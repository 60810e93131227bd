mesh: {data: 4}
shard:
  input_ids: [data, null]
fsdp: data
