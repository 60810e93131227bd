"""Matrix products."""

import re
import string
from collections.abc import Sequence
from typing import Any

from shardwright.importer.builder import Builder, Value
from shardwright.importer.markers import ROUTED_EINSUM
from shardwright.importer.ops.table import Result, translates
from shardwright.importer.syntax import UnsupportedError


def _product(ir: Builder, text: str, lhs: Value, rhs: Value, shape: Sequence[int]) -> Value:
    if not lhs.dtype.is_floating_point:
        raise UnsupportedError(f"with the type {lhs.dtype}")
    return ir.op(f"{text} {lhs}, {rhs}", [lhs, rhs], shape)


@translates("matmul mm.default bmm.default mv dot")
def _matmul(ir: Builder, result: Result, lhs: Value, rhs: Value) -> Value:
    if lhs.rank > 1 and rhs.rank > 1:
        return _product(ir, "matmul", lhs, rhs, result.shape)
    batch = string.ascii_uppercase[: len(result.shape)]
    equation = f"{batch}k,k" if rhs.rank == 1 else f"k,{batch[:-1]}k{batch[-1]}"
    return _product(ir, f'einsum "{equation}->{batch}"', lhs, rhs, result.shape)


@translates("addmm.default baddbmm.default")
def _addmm(
    ir: Builder,
    result: Result,
    bias: Value,
    lhs: Value,
    rhs: Value,
    beta: float = 1,
    alpha: float = 1,
) -> Value:
    product = _product(ir, "matmul", lhs, rhs, result.shape)
    if alpha != 1:
        product = ir.map("mul", product, alpha)
    if beta == 0:  # Even a NaN in the bias is ignored.
        return product
    return ir.map("add", product, bias if beta == 1 else ir.map("mul", bias, beta))


@translates("linear")
def _linear(ir: Builder, result: Result, x: Value, weight: Value, bias: Value | None = None) -> Any:
    if weight.rank != 2:
        return NotImplemented
    batch = string.ascii_lowercase[: x.rank - 1]
    product = _product(ir, f'einsum "{batch}y,zy->{batch}z"', x, weight, result.shape)
    return ir.map("add", product, bias) if bias else product


@translates("einsum")
def _einsum(ir: Builder, result: Result, equation: str, operands: Sequence[Value], **_: Any) -> Any:
    """nn.einsum has no ellipsis, diagonal, broadcast or sum within one operand."""
    equation = equation.replace(" ", "")
    match = re.fullmatch(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)", equation)
    if not match or any(len(set(term)) < len(term) for term in match.groups()):
        return NotImplemented
    lhs, rhs = operands
    sizes = set(zip(match[1] + match[2], lhs.shape + rhs.shape, strict=True))
    if len(dict(sizes)) < len(sizes) or any(equation.count(letter) < 2 for letter, _ in sizes):
        return NotImplemented
    # Autocast narrows the product that PyTorch makes of an einsum.
    lhs, rhs = ir.cast(lhs, result.dtype), ir.cast(rhs, result.dtype)
    return _product(ir, f'einsum "{equation}"', lhs, rhs, result.shape)


@translates(ROUTED_EINSUM.name())
def _routed(
    ir: Builder, result: Result, lhs: Value, rhs: Value, ids: Value, equation: str
) -> Value:
    text = f'routed_einsum "{equation}" {lhs}, {rhs} by "tk->e" {ids}'
    return ir.op(text, [lhs, rhs, ids], result.shape)
