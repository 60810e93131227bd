"""Seeded cases of attention whose queries, keys and values are all split along the sequence."""

import random

import torch
import torch.nn.functional as F
from support import Function

import shardwright as sw

MASKS = [
    "none",
    "causal",
    "window",
    "padding",
    "documents",
    "window and documents",
    "penalty",
    "bias",
    "causal bias",
    "dense",
]
# The mesh, and the axes of the batch, the heads and the sequence.
SPLITS = [
    ({"s": 2}, [None, None, "s"]),
    ({"s": 3}, [None, None, "s"]),
    ({"s": 4}, [None, None, "s"]),
    ({"s": 5}, [None, None, "s"]),
    ({"s": 8}, [None, None, "s"]),
    ({"a": 2, "b": 3}, [None, None, ["b", "a"]]),
    ({"x": 2, "s": 3}, ["x", None, "s"]),
    ({"s": 2, "x": 2}, [None, "x", "s"]),
]


def masks(queries, keys, window, dtype):
    """Each kind's keywords, as a function of the module, the real keys and the documents."""

    def distance():
        return torch.arange(queries)[:, None] - torch.arange(keys)

    def causal():
        return distance() >= 0

    def band():
        return causal() & (distance() < window)

    def same(documents):
        return documents[:, None, :queries, None] == documents[:, None, None, :keys]

    def penalized(allowed):
        return torch.where(allowed, torch.zeros((), dtype=dtype), torch.finfo(dtype).min)

    return {
        "none": lambda m, real, documents: None,
        "causal": lambda m, real, documents: causal(),
        "window": lambda m, real, documents: band(),
        "padding": lambda m, real, documents: causal() & real,
        "documents": lambda m, real, documents: causal() & same(documents),
        "all of a document": lambda m, real, documents: same(documents),
        "window and documents": lambda m, real, documents: band() & same(documents) & real,
        "penalty": lambda m, real, documents: penalized(causal() & real),
        "bias": lambda m, real, documents: m.bias,
        "causal bias": lambda m, real, documents: (
            m.bias + torch.where(band(), 0, -torch.inf).to(dtype)
        ),
        "dense": lambda m, real, documents: causal() & (distance() % 3 != 1),
    }


def make_case(seed, kind, dtype=torch.float32, length=None, dropout=None, groups=None):
    """A module, which gives a loss in training and else the output; its inputs; and a plan."""
    choose = random.Random(seed)
    torch.manual_seed(seed)
    batch, shared = choose.randint(1, 3), choose.randint(1, 2)
    groups = groups or choose.choice([1, 1, 1, 2, 4])
    queries = length or choose.choice([24, 48, choose.randint(2, 12), choose.randint(13, 150)])
    keys = length or choose.choice([queries] * 4 + [choose.randint(2, 60)])
    width, value_width = (choose.choice([4, 8, 16]) for _ in "kv")
    dropout = choose.choice([0, 0.3]) if dropout is None else dropout
    heads = groups * shared
    window = choose.choice([2, choose.randint(2, keys // 2 + 1), choose.randint(2, keys)])
    mask = masks(queries, keys, window, dtype)[kind]

    def forward(m, real, documents, weights):
        output = F.scaled_dot_product_attention(
            m.q, m.k, m.v, mask(m, real, documents), dropout_p=dropout, enable_gqa=True
        )
        return (output.float() * weights).sum() if m.training else output

    shapes = {
        "q": (batch, heads, queries, width),
        "k": (batch, groups, keys, width),
        "v": (batch, groups, keys, value_width),
    } | ({"bias": (heads, queries, keys)} if "bias" in kind else {})
    model = Function(forward, **{name: torch.randn(x).to(dtype) for name, x in shapes.items()})
    # Padding on the left leaves some causal queries no key.
    real = torch.arange(keys) >= torch.randint(keys, (batch, 1, 1, 1))
    longest = max(queries, keys)
    documents = (torch.rand(batch, longest) < 5 / longest).cumsum(1)
    # The parts of a document need not be adjacent.
    documents %= choose.choice([3, 100])
    inputs = real, documents, torch.randn(batch, heads, queries, value_width)
    mesh, dims = choose.choice(SPLITS)
    return model, inputs, {"mesh": mesh, "shard": {name: [*dims, None] for name in "qkv"}}


def assert_skips_other_documents(dtype, size, **plan):
    """NaN in one of two documents of that size would reach the other through a weight of 0."""

    def forward(m, documents):
        output = F.scaled_dot_product_attention(m.q, m.k, m.v, documents[:, None] == documents)
        return output.float().square().sum()

    parameters = {name: torch.randn(1, 1, 2 * size, 8).to(dtype) for name in "qkv"}
    for x in parameters.values():
        x[:, :, :size] = torch.nan
    documents = torch.arange(2 * size) // size
    step = sw.compile(Function(forward, **parameters), (documents,), grad=True, **plan)
    for gradient in step(documents)[1].values():
        assert gradient[:, :, size:].isfinite().all() and gradient[:, :, size:].any()
