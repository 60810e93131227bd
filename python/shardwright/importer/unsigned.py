"""Unsigned bytes, which the IR holds as the `i8` with the same bits.

Moving them, and arithmetic that wraps, need nothing more. Any other op runs on 16 bits.
"""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from shardwright.importer.builder import Builder, Shape, Value

# Writes an op as it is given, as `Builder.ops` does.
Write = Callable[..., list["Value"]]

_IGNORE_SIGN = {
    *("broadcast", "concat", "embedding", "gather", "pad", "reshape", "scatter", "select"),
    *("slice", "transpose", "windows", "add", "and", "mul", "neg", "not", "or", "sub", "xor"),
}


def needs_widening(name: str, operands: Sequence["Value"], dtypes: Sequence[torch.dtype]) -> bool:
    return name not in _IGNORE_SIGN and torch.uint8 in (*dtypes, *(x.dtype for x in operands))


def write_widened(
    ir: "Builder",
    write: Write,
    text: str,
    operands: Sequence["Value"],
    types: Sequence[tuple["Shape", torch.dtype]],
) -> list["Value"]:
    def cast(x: "Value", dtype: torch.dtype) -> "Value":
        return write(f"cast {x}", [x], (x.shape, dtype))[0]

    def widen(x: "Value") -> "Value":
        signed, mask = cast(x, torch.int16), ir.constant(0xFF, torch.int16)
        return write(f"and {signed}, {mask}", [signed, mask], (x.shape, torch.int16))[0]

    wide = [widen(x) if x.dtype == torch.uint8 else x for x in operands]
    names = map(str, wide)
    text = re.sub(r"%\w+", lambda _: next(names), text)
    # PyTorch takes a float to a byte by way of 64 bits.
    middle = torch.int64 if text.startswith("cast") else torch.int16
    results = write(
        text, wide, *((shape, middle if dtype == torch.uint8 else dtype) for shape, dtype in types)
    )
    return [
        cast(x, dtype) if dtype == torch.uint8 else x
        for x, (_, dtype) in zip(results, types, strict=True)
    ]


def mark(dtype: torch.dtype) -> str:
    """What follows the other attributes of an argument or a result of this type."""
    return ", spmd.unsigned" if dtype == torch.uint8 else ""
