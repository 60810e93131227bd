"""Draws from a distribution, which are made of counted random numbers."""

import math
from typing import Any

import torch

from shardwright.importer.builder import Builder, Value
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import UnsupportedError


def _refuse(generator: Any) -> None:
    if generator is not None:
        raise UnsupportedError("with its own generator")


def _draw(ir: Builder, result: Result, generator: Any) -> Value:
    """In f32, from 0 to below 1."""
    _refuse(generator)
    return ir.op("uniform", [], result.shape, torch.float32)


@translates("uniform.default")
def _uniform(
    ir: Builder, result: Result, _: Value, low: float = 0, high: float = 1, generator: Any = None
) -> Value:
    x = ir.map("add", ir.map("mul", _draw(ir, result, generator), high - low), low)
    x = ir.cast(x, result.dtype)
    # Rounding may reach the end, which is excluded.
    return ir.select(ir.compare("lt", x, high), x, ir.constant(low, result.dtype))


def _draw_normal(
    ir: Builder, result: Result, mean: Value | float, std: Value | float, generator: Any
) -> Value:
    """By the method of Box and Muller. As in PyTorch, `mean` and `std` get no gradient."""
    above_zero = ir.map("add", ir.map("neg", _draw(ir, result, generator)), 1)
    radius = ir.map("sqrt", ir.map("mul", ir.map("log", above_zero), -2))
    x = ir.map("mul", radius, ir.map("cos", ir.map("mul", _draw(ir, result, generator), math.tau)))
    if isinstance(std, Value):
        ir.check(ir.compare("ge", std, 0), "a standard deviation is negative")
    return ir.cast(ir.map("detach", ir.map("add", ir.map("mul", x, std), mean)), result.dtype)


@translates("randn randn_like")
def _randn(ir: Builder, result: Result, *_: Any, generator: Any = None, **__: Any) -> Value:
    return _draw_normal(ir, result, 0, 1, generator)


@translates("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor normal.float_float")
def _normal(
    ir: Builder,
    result: Result,
    mean: Value | float,
    std: Value | float = 1,
    *_: Any,
    generator: Any = None,
    **__: Any,
) -> Value:
    return _draw_normal(ir, result, mean, std, generator)


@translates("normal_functional")
def _normal_like(
    ir: Builder, result: Result, _: Value, mean: float = 0, std: float = 1, generator: Any = None
) -> Value:
    return _draw_normal(ir, result, mean, std, generator)


@translates("multinomial.default")
def _multinomial(
    ir: Builder,
    result: Result,
    weights: Value,
    count: int,
    replacement: bool = False,
    generator: Any = None,
) -> Value:
    _refuse(generator)
    weights = ir.cast(ir.map("detach", weights), torch.float32)
    is_valid = ir.map("and", ir.compare("ge", weights, 0), ir.compare("lt", weights, math.inf))
    ir.check(is_valid, "a probability is negative, infinite or NaN")
    has_class = ir.reduce("max", ir.compare("ne", weights, 0), [weights.rank - 1])
    ir.check(has_class, "all probabilities of a row are 0")
    logits, shape = ir.map("log", weights), result.shape
    if replacement and count != 1:
        # Each draw gets a row of its own.
        dims = [*range(logits.rank - 1), logits.rank]
        logits, shape = ir.broadcast(logits, (*shape, logits.shape[-1]), dims), (*shape, 1)
    return ir.reshape(ir.op(f"categorical {logits}", [logits], shape, torch.int64), result.shape)
