"""GPT-2's training step in plain JAX, with separate q, k and v and unfused attention and loss."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Parameters = dict[str, Array]
State = tuple[Parameters, Parameters, Parameters, Array]  # With Adam's moments and step count.


@dataclass(frozen=True)
class Config:
    """The fields of workload.py's Sizes and Strategy."""

    layers: int
    width: int
    heads: int
    vocabulary: int
    batch: int
    length: int
    data: int
    model: int
    fsdp: str | None


def _layout(c: Config) -> dict[str, tuple[tuple[int, ...], str]]:
    """Each parameter's shape, and a letter per dimension: m if Megatron splits it, w the width."""
    w, hidden = c.width, 4 * c.width
    vector = ((w,), "w")
    block = dict.fromkeys(("ln1.g", "ln1.b", "ln2.g", "ln2.b", "o.b", "down.b"), vector)
    block |= {"o.w": ((w, w), "mw"), "down.w": ((hidden, w), "mw")}
    for name, size in (("q", w), ("k", w), ("v", w), ("up", hidden)):
        block |= {f"{name}.w": ((w, size), "wm"), f"{name}.b": ((size,), "m")}
    top = {"wte": ((c.vocabulary, w), "mw"), "wpe": ((c.length, w), "-w")}
    top |= {"lnf.g": vector, "lnf.b": vector}
    return top | {f"{i}.{name}": entry for i in range(c.layers) for name, entry in block.items()}


def _sharding(c: Config, letters: str) -> PartitionSpec:
    axes = [["model"] if letter == "m" else [] for letter in letters]
    if c.fsdp:
        axes[0 if c.fsdp == "first" else max(letters.find("w"), 0)].append("data")
    return PartitionSpec(*(tuple(some) or None for some in axes))


def _loss(p: Parameters, tokens: Array, labels: Array, key: Array, c: Config) -> Array:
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
    logits = jnp.einsum("bsw,vw->bsv", norm(x, "lnf"), p["wte"])
    target = jnp.take_along_axis(logits, labels[..., None], -1)[..., 0]
    return (jax.nn.logsumexp(logits, -1) - target).mean()


def lower_step(c: Config, mesh: Mesh) -> Any:
    """Traces the AdamW step, with its arguments' shardings annotated."""

    def step(state: State, tokens: Array, labels: Array, seed: Array) -> tuple[State, Array]:
        p, m, v, t = state
        key = jax.random.fold_in(jax.random.key(seed), t)
        loss, g = jax.value_and_grad(_loss)(p, tokens, labels, key, c)
        t = t + 1
        c1, c2 = 1 - 0.9**t, 1 - 0.999**t
        m = {k: 0.9 * m[k] + 0.1 * g[k] for k in p}
        v = {k: 0.999 * v[k] + 0.001 * g[k] * g[k] for k in p}
        p = {k: p[k] - 1e-4 * (m[k] / c1 / (jnp.sqrt(v[k] / c2) + 1e-8) + 0.01 * p[k]) for k in p}
        return (p, m, v, t), loss

    def argument(shape: tuple[int, ...], dtype: Any, spec: PartitionSpec) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))

    parameters = {
        name: argument(shape, jnp.float32, _sharding(c, letters))
        for name, (shape, letters) in _layout(c).items()
    }
    scalar = argument((), jnp.int32, PartitionSpec())
    tokens = argument((c.batch, c.length), jnp.int32, PartitionSpec("data"))
    state = (parameters, parameters, parameters, scalar)
    results = jax.tree.map(lambda x: x.sharding, (state, scalar))
    return jax.jit(step, out_shardings=results, donate_argnums=0).lower(
        state, tokens, tokens, scalar
    )
