preset: a100
flops: {bf16: 230e12}
within_node: {bandwidth: 120e9}
across_nodes: {bandwidth: 8e9}
overlap: false
