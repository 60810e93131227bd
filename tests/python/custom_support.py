"""An op whose kernels need their extents, their offsets and an attribute."""

import os
from pathlib import Path

import torch
from cuda_support import ROOT, run
from support import Function

RULE = "x(r c), w(c) -> y(r c)"
# 5 rows on 4 devices leave one without any.
SPLIT = {"mesh": {"a": 4, "b": 2}, "shard": {"inputs.0": ["a", "b"]}}


def reference(x: torch.Tensor, w: torch.Tensor, slope: float = 2.0) -> torch.Tensor:
    return x * w + slope * torch.arange(len(x))[:, None] / len(x)


def unlike_the_kernels(x, w, slope):
    """A reference that shows in the values, and in the gradients, if it runs in their place."""
    return x + w


ramp = torch.library.custom_op("test::ramp", reference, mutates_args=())
ramp.register_fake(lambda x, w, slope=2.0: torch.empty_like(x))


def make_model(op):
    torch.manual_seed(0)
    parameters = {"v": torch.randn(3), "w": torch.randn(3)}
    return Function(lambda m, x: op(x * m.v, m.w, 0.5).square().mean(), **parameters)


def build_kernels(folder, *flags):
    library = Path(folder) / "libramp.so"
    compiler = Path(os.environ["SHARDWRIGHT_TOOLCHAIN"]) / "bin/clang++"
    source = Path(__file__).with_name("custom_kernels.cc")
    run(compiler, "-shared", "-fPIC", f"-I{ROOT}/runtime/capi", source, "-o", library, *flags)
    return library
