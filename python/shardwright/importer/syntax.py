"""Spells types, strings and numbers as MLIR text."""

import math
import re
import struct
from collections.abc import Sequence

import torch

Scalar = bool | int | float

_TYPES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.bool: "i1",
    torch.uint8: "i8",  # See unsigned.py.
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}
_SPECIAL = re.compile(rb'[^ -~]|["\\]')


class UnsupportedError(Exception):
    """An op has no translation. The message, if any, says in what respect."""


def element_type(dtype: torch.dtype) -> str:
    if dtype not in _TYPES:
        raise UnsupportedError(f"with the type {dtype}")
    return _TYPES[dtype]


def tensor_type(shape: Sequence[int], dtype: torch.dtype) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element_type(dtype)}>"


def string(text: str) -> str:
    escaped = _SPECIAL.sub(lambda match: b"\\%02X" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'


def real(value: float) -> str:
    """An f64 literal that reads back exactly."""
    if not math.isfinite(value):
        return f"0x{struct.pack('>d', value).hex()} : f64"
    mantissa, mark, exponent = repr(float(value)).partition("e")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}{mark}{exponent}"


def literal(value: Scalar, dtype: torch.dtype) -> str:
    """`value` converted to `dtype`, without a type."""
    if dtype == torch.bool:
        return "true" if value else "false"
    if not dtype.is_floating_point:
        half_range = 1 << (8 * dtype.itemsize - 1)
        return str((int(value) + half_range) % (2 * half_range) - half_range)
    if math.isfinite(value):
        return real(value)
    # Infinities and NaN are written as bits, of which bf16 has the upper half of f32's.
    bits = struct.pack(">e" if dtype == torch.float16 else ">f", value)
    return f"0x{bits[: dtype.itemsize].hex()}"


def extreme(dtype: torch.dtype, is_lowest: bool) -> Scalar:
    if dtype == torch.bool:
        return not is_lowest
    if dtype.is_floating_point:
        return -math.inf if is_lowest else math.inf
    return torch.iinfo(dtype).min if is_lowest else torch.iinfo(dtype).max


def typed_literal(value: Scalar, dtype: torch.dtype) -> str:
    """The same as an attribute."""
    text = literal(value, dtype)
    return text if dtype == torch.bool else f"{text} : {element_type(dtype)}"


def elements(tensor: torch.Tensor) -> str:
    """The contents of `dense<...>`, for a tensor with at least one element."""

    def spell(part: object) -> str:
        if isinstance(part, list):
            return f"[{', '.join(map(spell, part))}]"
        assert isinstance(part, Scalar)
        return literal(part, tensor.dtype)

    return spell(tensor.tolist())
