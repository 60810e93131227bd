"""Ops that make a tensor from numbers."""

from typing import Any

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import Scalar, UnsupportedError


@translates("zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided")
@translates("empty_permuted new_empty_strided")
def _zeros(ir: Builder, result: Result, *_: Any, **__: Any) -> Value:
    return ir.constant(0, result.dtype, result.shape)


@translates("ones ones_like new_ones")
def _ones(ir: Builder, result: Result, *_: Any, **__: Any) -> Value:
    return ir.constant(1, result.dtype, result.shape)


@translates("full full_like new_full fill scalar_tensor")
def _full(ir: Builder, result: Result, *args: Any, **_: Any) -> Value:
    if isinstance(args[-1], Value):
        return ir.broadcast(ir.cast(args[-1], result.dtype), result.shape)
    return ir.constant(args[-1], result.dtype, result.shape)


@translates("eye.default eye.m")
def _eye(ir: Builder, result: Result, *_: Any, **__: Any) -> Value:
    rows, columns = (ir.iota(result.shape, dim) for dim in (0, 1))
    return ir.cast(ir.compare("eq", rows, columns), result.dtype)


@translates("copy")
def _copy(
    ir: Builder, result: Result, x: Value, source: Value, non_blocking: bool = False
) -> Value:
    source = ir.reshape(source, source.shape[max(source.rank - x.rank, 0) :])
    return ir.broadcast(ir.cast(source, result.dtype), result.shape)


def _progression(ir: Builder, result: Result, start: Scalar, step: Scalar) -> Value:
    whole = not (isinstance(start, float) or isinstance(step, float))
    x = ir.cast(ir.iota(result.shape, 0), torch.int64 if whole else torch.float32)
    x = x if step == 1 else ir.map("mul", x, step)
    return ir.cast(x if start == 0 else ir.map("add", x, start), result.dtype)


@translates("arange.default arange.start arange.start_step")
def _arange(ir: Builder, result: Result, *args: Scalar, **_: Any) -> Value:
    start = args[0] if len(args) > 1 else 0
    return _progression(ir, result, start, args[2] if len(args) > 2 else 1)


@translates("prims::iota")
def _iota(ir: Builder, result: Result, length: int, *, start: int, step: int, **_: Any) -> Value:
    return _progression(ir, result, start, step)


@translates("rand rand_like")
def _rand(ir: Builder, result: Result, *_: Any, generator: Any = None, **__: Any) -> Value:
    if generator is not None:
        raise UnsupportedError("with its own generator")
    if result.dtype != torch.float32:
        raise UnsupportedError(f"with the type {result.dtype}")
    return ir.op("uniform", [], result.shape, result.dtype)
