"""Llama in plain JAX."""

import jax
import jax.numpy as jnp
from jax import Array
from jax_step import Config, Layout, Parameters, cross_entropy


def layout(c: Config) -> Layout:
    w, keys = c.width, c.width // c.heads * c.key_heads
    sizes = {"q": w, "k": keys, "v": keys, "gate": c.hidden, "up": c.hidden}
    block = {f"{name}.w": ((w, size), "wm") for name, size in sizes.items()}
    block |= {"o.w": ((w, w), "mw"), "down.w": ((c.hidden, w), "mw")}
    block |= dict.fromkeys(("ln1.g", "ln2.g"), ((w,), "w"))
    top = dict.fromkeys(("embedding", "head"), ((c.vocabulary, w), "mw")) | {"lnf.g": ((w,), "w")}
    return top | {f"{i}.{name}": entry for i in range(c.layers) for name, entry in block.items()}


def loss(p: Parameters, tokens: Array, labels: Array, key: Array, c: Config) -> Array:
    size = c.width // c.heads
    angles = jnp.arange(c.length)[:, None, None] * 1e4 ** (-jnp.arange(0, size, 2) / size)
    cos, sin = jnp.cos(angles), jnp.sin(angles)

    def rotate(x: Array) -> Array:
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    def norm(x: Array, name: str) -> Array:
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * p[f"{name}.g"]

    x = p["embedding"][tokens]
    for i in range(c.layers):
        h = norm(x, f"{i}.ln1")
        q, k, v = ((h @ p[f"{i}.{n}.w"]).reshape(c.batch, c.length, -1, size) for n in "qkv")
        h = jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x = x + h.reshape(x.shape) @ p[f"{i}.o.w"]
        h = norm(x, f"{i}.ln2")
        x = x + (jax.nn.silu(h @ p[f"{i}.gate.w"]) * (h @ p[f"{i}.up.w"])) @ p[f"{i}.down.w"]
    return cross_entropy(norm(x, "lnf") @ p["head"].T, labels)
