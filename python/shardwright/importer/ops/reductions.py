"""Ops that combine the elements along some dimensions."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value, resized
from shardwright.importer.ops.indexing import gather
from shardwright.importer.ops.table import Result, translates

Dims = int | Sequence[int] | None

_REDUCTIONS = {
    "sum.default sum.dim_IntList": "sum",
    "mean.default mean.dim": "mean",
    "amax max.default": "max",
    "amin min.default": "min",
}


def _listed(x: Value, dims: Dims) -> list[int]:
    """No dimension means all of them."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [dim % x.rank for dim in listed if x.rank]


def _reduce(
    kind: str, ir: Builder, result: Result, x: Value, dims: Dims = None, *_: Any, **__: Any
) -> Value:
    return ir.reshape(ir.reduce(kind, ir.cast(x, result.dtype), _listed(x, dims)), result.shape)


for _names, _kind in _REDUCTIONS.items():
    translates(_names)(functools.partial(_reduce, _kind))


def _reduce_truth(
    kind: str, ir: Builder, result: Result, x: Value, *options: Any, **_: Any
) -> Value:
    """The result is boolean, unless `x` has unsigned bytes."""
    truth = _reduce(kind, ir, Result(result.shape, torch.bool), x, *options)
    return ir.cast(truth, result.dtype)


translates("any.default any.dim")(functools.partial(_reduce_truth, "max"))
translates("all.default all.dim")(functools.partial(_reduce_truth, "min"))


@translates("var.correction")
def _var(
    ir: Builder,
    result: Result,
    x: Value,
    dims: Dims = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> Value:
    x, listed = ir.cast(x, torch.float32), _listed(x, dims)
    kept = [1 if dim in listed else size for dim, size in enumerate(x.shape)]
    deviation = ir.map("sub", x, ir.reshape(ir.reduce("mean", x, listed), kept))
    squares = ir.reduce("sum", ir.map("mul", deviation, deviation), listed)
    count = math.prod(x.shape[dim] for dim in listed) - (1 if correction is None else correction)
    return ir.reshape(ir.cast(ir.map("div", squares, max(count, 0)), result.dtype), result.shape)


@translates("var_mean.correction")
def _var_mean(ir: Builder, result: Result, x: Value, dims: Dims = None, **options: Any) -> Any:
    return [_var(ir, result, x, dims, **options), _reduce("mean", ir, result, x, dims)]


def _root(ir: Builder, squares: Value) -> Value:
    """The square root, with the gradient that PyTorch gives a norm of 0: zero, and not NaN."""
    is_zero = ir.compare("eq", squares, 0)
    root = ir.map("sqrt", ir.select(is_zero, ir.constant(1, squares.dtype), squares))
    return ir.select(is_zero, ir.constant(0, squares.dtype), root)


@translates("std.correction")
def _std(ir: Builder, result: Result, x: Value, dims: Dims = None, **options: Any) -> Value:
    variance = _var(ir, Result(result.shape, torch.float32), x, dims, **options)
    return ir.cast(_root(ir, variance), result.dtype)


@translates("std_mean.correction")
def _std_mean(ir: Builder, result: Result, x: Value, dims: Dims = None, **options: Any) -> Any:
    return [_std(ir, result, x, dims, **options), _reduce("mean", ir, result, x, dims)]


@translates("linalg_vector_norm")
def _norm(
    ir: Builder, result: Result, x: Value, order: float = 2, dims: Dims = None, *_: Any, **__: Any
) -> Any:
    if order != 2:
        return NotImplemented
    x = ir.cast(x, torch.float32)
    squares = ir.reduce("sum", ir.map("mul", x, x), _listed(x, dims))
    return ir.reshape(ir.cast(_root(ir, squares), result.dtype), result.shape)


def _extremes(
    smallest: bool, ir: Builder, result: Result, x: Value, dim: int | None = None, *_: Any
) -> list[Value]:
    """Gathering the values sends their gradient to the one index, as PyTorch does."""
    if dim is None or x.rank == 0:
        x, dim = ir.reshape(x, [math.prod(x.shape)]), 0
    dim %= x.rank
    keys = ir.map("neg" if x.dtype.is_floating_point else "not", x) if smallest else x
    rest = x.shape[:dim] + x.shape[dim + 1 :]
    indices = ir.op(f"argmax {keys} dim {dim}", [keys], rest, torch.int64)
    values = gather(ir, x, dim, ir.reshape(indices, resized(x.shape, dim, 1)))
    return [ir.reshape(values, result.shape), ir.reshape(indices, result.shape)]


translates("max.dim")(functools.partial(_extremes, False))
translates("min.dim")(functools.partial(_extremes, True))
translates("argmax")(lambda *args: _extremes(False, *args)[1])
translates("argmin")(lambda *args: _extremes(True, *args)[1])


def _along(name: str, ir: Builder, result: Result, x: Value, dim: int, *_: Any, **__: Any) -> Value:
    x = ir.reshape(ir.cast(x, result.dtype), x.shape or (1,))
    return ir.reshape(ir.op(f"{name} {x} dim {dim % x.rank}", [x], x.shape), result.shape)


translates("cumsum.default")(functools.partial(_along, "cumsum"))
translates("softmax.int _softmax")(functools.partial(_along, "softmax"))
translates("log_softmax.int _log_softmax")(functools.partial(_along, "log_softmax"))
