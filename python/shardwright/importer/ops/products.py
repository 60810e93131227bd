"""Matrix products, and the triangular solve, which is made of them."""

import re
import string
from collections.abc import Sequence
from typing import Any

import torch

from shardwright.importer.builder import Builder, Intent, Value
from shardwright.importer.markers import ROUTED_EINSUM
from shardwright.importer.ops.scans import list_distances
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


def _spell_ellipses(equation: str, operands: Sequence[Value]) -> str:
    """Gives letters to the dimensions that `...` stands for."""
    inputs, arrow, result = equation.partition("->")
    unused = "".join(letter for letter in string.ascii_letters if letter not in equation)
    terms = inputs.split(",")
    counts = [
        x.rank - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)
    ]
    letters = unused[: max(counts)]
    if len(letters) < max(counts):
        return equation
    spelled = [
        term.replace("...", letters[len(letters) - count :])
        for term, count in zip(terms, counts, strict=True)
    ]
    return ",".join(spelled) + arrow + result.replace("...", letters)


@translates("einsum")
def _einsum(ir: Builder, result: Result, equation: str, operands: Sequence[Value], **_: Any) -> Any:
    """nn.einsum has no diagonal, broadcast or sum within one operand."""
    equation = _spell_ellipses(equation.replace(" ", ""), operands)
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


@translates("linalg_solve_triangular.default")
def _solve_triangular(
    ir: Builder,
    result: Result,
    matrix: Value,
    b: Value,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
) -> Value:
    """Inverts the blocks on the diagonal, which two products make twice as large.

    With X for the inverses of two neighbours, and C for the block that joins them, the inverse of
    all three is X - X C X.
    """
    matrix, b = (ir.cast(x, torch.float32).meant_as(Intent.EXPLICIT) for x in (matrix, b))
    rows, columns = (ir.iota(matrix.shape[-2:], dim) for dim in (0, 1))
    zero, one = (ir.constant(number, torch.float32) for number in (0, 1))
    is_diagonal = ir.compare("eq", rows, columns)
    pivots = one if unitriangular else ir.map("div", one, ir.select(is_diagonal, matrix, one))
    inverse = ir.broadcast(ir.select(is_diagonal, pivots, zero), matrix.shape)
    for size in list_distances(matrix.shape[-1]):
        row, column = (ir.map("div", x, size) for x in (rows, columns))
        are_neighbours = ir.compare("eq", ir.map("xor", row, column), 1)
        joins = ir.map("and", are_neighbours, ir.compare("lt" if upper else "gt", row, column))
        change = _product(ir, "matmul", inverse, ir.select(joins, matrix, zero), matrix.shape)
        inverse = ir.map("sub", inverse, _product(ir, "matmul", change, inverse, matrix.shape))
    factors = (inverse, b) if left else (b, inverse)
    solution = _product(ir, "matmul", *factors, result.shape)
    return ir.cast(solution, result.dtype).meant_as(Intent.NONE)
