"""Adds up, by the ring model, what each device sends in the collectives of an HLO module."""

import math
import re

_KINDS = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_INSTRUCTION = re.compile(r"^\s*(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)$", re.M)
_WIDTHS = {"pred": 1, "s8": 1, "u8": 1, "f32": 4, "s32": 4, "u32": 4, "s64": 8, "u64": 8}


def _size(shape: str) -> int:
    arrays = re.findall(r"(\w+)\[([\d,]*)\]", shape)
    return sum(_WIDTHS[t] * math.prod(map(int, re.findall(r"\d+", dims))) for t, dims in arrays)


def _group_size(attributes: str) -> int:
    if match := re.search(r"replica_groups=\[\d+,(\d+)\]", attributes):
        return int(match[1])
    if match := re.search(r"replica_groups=\{\{([\d,]+)\}", attributes):
        return match[1].count(",") + 1
    if match := re.search(r"replica_groups=mesh\[(.*?)\].*?\{(.*?)\}", attributes):
        axes = dict(re.findall(r"'(\w+)'=(\d+)", match[1]))
        used = re.findall(r"'(\w+)'(?::\(\d+\)(\d+))?", match[2])
        return math.prod(int(part or axes[name]) for name, part in used)
    raise ValueError(f"unknown form of groups in: {attributes}")


def _sent(kind: str, result_shape: str, attributes: str) -> float:
    if kind == "collective-permute":
        return _size(result_shape)
    n = _group_size(attributes)
    return _size(result_shape) * (n - 1) / n * {"all-reduce": 2, "reduce-scatter": n}.get(kind, 1)


def bytes_sent(hlo: str) -> float:
    """The module must have no collective in a loop."""
    total = 0.0
    starts: dict[str, str] = {}  # An asynchronous one has its groups at -start, its shape at -done.
    for name, shape, opcode, operands, attributes in _INSTRUCTION.findall(hlo):
        kind = opcode.removesuffix("-start").removesuffix("-done")
        if kind not in _KINDS:
            continue
        if opcode.endswith("-start"):
            starts[name] = attributes
        else:
            total += _sent(kind, shape, attributes if kind == opcode else starts[operands[1:]])
    return total
