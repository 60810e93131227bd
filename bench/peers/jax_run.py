"""usage: jax_run.py gpt2|llama CONFIG. Trains on the CPU, a step for each line of input."""

import json
import os
import sys

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"

import jax
import jax_gpt
import jax_llama
import numpy as np
from jax_step import Config, build_step


def main() -> None:
    model = {"gpt2": jax_gpt, "llama": jax_llama}[sys.argv[1]]
    config = Config(**json.loads(sys.argv[2]))
    jax.config.update("jax_num_cpu_devices", config.data * config.model)
    step, types = build_step(model, config, jax.devices())
    random = np.random.default_rng(0)
    parameters = {
        name: 0.02 * random.standard_normal(x.shape, np.float32) + name.endswith(".g")
        for name, x in types[0][0].items()
    }
    zeros = jax.tree.map(np.zeros_like, parameters)
    tokens = random.integers(config.vocabulary, size=(config.batch, config.length), dtype=np.int32)
    values = ((parameters, zeros, zeros, np.int32(0)), tokens, tokens, np.int32(0))
    state, *inputs = jax.tree.map(
        lambda value, like: jax.device_put(jax.numpy.array(value), like.sharding), values, types
    )
    del parameters, zeros, values
    for _ in sys.stdin:
        state, _ = jax.block_until_ready(step(state, *inputs))
        print("done", flush=True)


if __name__ == "__main__":
    main()
