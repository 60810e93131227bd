"""GPT-2 in plain JAX, with separate q, k and v and unfused attention and loss."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax_step import Config, Layout, Parameters, cross_entropy


def layout(c: Config) -> Layout:
    w, hidden = c.width, 4 * c.width
    vector = ((w,), "w")
    block = dict.fromkeys(("ln1.g", "ln1.b", "ln2.g", "ln2.b", "o.b", "down.b"), vector)
    block |= {"o.w": ((w, w), "mw"), "down.w": ((hidden, w), "mw")}
    for name, size in (("q", w), ("k", w), ("v", w), ("up", hidden)):
        block |= {f"{name}.w": ((w, size), "wm"), f"{name}.b": ((size,), "m")}
    top = {"wte": ((c.vocabulary, w), "mw"), "wpe": ((c.length, w), "-w")}
    top |= {"lnf.g": vector, "lnf.b": vector}
    return top | {f"{i}.{name}": entry for i in range(c.layers) for name, entry in block.items()}


def loss(p: Parameters, tokens: Array, labels: Array, key: Array, c: Config) -> Array:
    keys = iter(jax.random.split(key, 3 * c.layers + 1))

    def dropout(x: Array) -> Array:
        return jnp.where(jax.random.bernoulli(next(keys), 0.9, x.shape), x / 0.9, 0.0)

    def norm(x: Array, name: str) -> Array:
        x = x - x.mean(-1, keepdims=True)
        x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)
        return x * p[f"{name}.g"] + p[f"{name}.b"]

    def linear(x: Array, name: str) -> Array:
        return x @ p[f"{name}.w"] + p[f"{name}.b"]

    causal = jnp.tril(jnp.ones((c.length, c.length), bool))
    x = dropout(p["wte"][tokens] + p["wpe"])
    for i in range(c.layers):
        h = norm(x, f"{i}.ln1")
        q, k, v = (linear(h, f"{i}.{n}").reshape(c.batch, c.length, c.heads, -1) for n in "qkv")
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(c.width // c.heads)
        weights = dropout(jax.nn.softmax(jnp.where(causal, scores, -1e30)))
        h = jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape)
        x = x + dropout(linear(h, f"{i}.o"))
        h = jax.nn.gelu(linear(norm(x, f"{i}.ln2"), f"{i}.up"), approximate=True)
        x = x + dropout(linear(h, f"{i}.down"))
    return cross_entropy(jnp.einsum("bsw,vw->bsv", norm(x, "lnf"), p["wte"]), labels)
