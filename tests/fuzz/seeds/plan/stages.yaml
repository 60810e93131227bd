mesh: {stage: 2, data: 2}
stages: {axis: stage, layers: {h.0: 0, h.1: 1}}
microbatches: 3
grad: true
recompute: true
frozen: &first [h.0.w]
links: {data: {bandwidth: 1e9, latency: 1e-6}}
