"""Marks, in the exported graph, the tensors that a model makes f32 on purpose.

In an f32 model `x.float()` does nothing, and neither does the `x.to(input_dtype)` that undoes it.
Under a plan's `precision` they begin and end a part that stays f32:

    h = x.to(torch.float32)     # f32, whatever the model's type
    h = h * h.square().mean(-1, keepdim=True).rsqrt()
    return h.to(x.dtype)        # the model's type again

Both calls get the same argument, so only the calling code can tell them apart.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shardwright.importer.markers import MARK_F32
from shardwright.importer.sources import LIBRARIES

_CONVERSIONS = (torch.Tensor.to, torch.Tensor.type, torch.Tensor.type_as)
_F32_NAMES = ("float32", "float", "FloatTensor")


class MarkExplicitF32(TorchFunctionMode):
    """To be entered while a module is traced."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        options = (*args[1:], *kwargs.values())
        asks_for_f32 = any(x is torch.float32 or x is torch.FloatTensor for x in options)
        if func is torch.Tensor.float or (asks_for_f32 and _caller_names_f32()):
            # In `softmax(x, dtype=torch.float32)` the op itself is f32 too.
            first = [_mark(x, on_purpose=True) for x in args[:1]]
            return _mark(func(*first, *args[1:], **kwargs), on_purpose=True)
        result = func(*args, **kwargs)
        gives_type = asks_for_f32 or any(isinstance(x, torch.Tensor) for x in options)
        if func in _CONVERSIONS and gives_type and not isinstance(result, torch.nn.Parameter):
            return _mark(result, on_purpose=False)
        return result


def _mark(x: Any, *, on_purpose: bool) -> Any:
    is_f32 = isinstance(x, torch.Tensor) and x.dtype == torch.float32
    return MARK_F32(x, on_purpose) if is_f32 else x


def _caller_names_f32() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(LIBRARIES):
        frame = frame.f_back
    return frame is not None and _call_names_f32(frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=1024)
def _call_names_f32(code: CodeType, offset: int) -> bool:
    """Whether the call at `offset` spells out `torch.float32`, other than in a call within it."""
    *before, call = (each for each in dis.get_instructions(code) if each.offset <= offset)
    inner = None
    for instruction in reversed(before):
        if not _lies_within(instruction, call):
            break
        if inner and _lies_within(instruction, inner):
            continue
        if instruction.opname.startswith("CALL"):
            inner = instruction
        elif instruction.opname in ("LOAD_ATTR", "LOAD_GLOBAL") and (
            instruction.argval in _F32_NAMES
        ):
            return True
    return False


def _lies_within(part: dis.Instruction, whole: dis.Instruction) -> bool:
    """Compares their places in the source."""
    (start, end), (first, last) = _span(part), _span(whole)
    return first <= start and end <= last


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = instruction.positions or dis.Positions()
    return (line or 0, column or 0), (end_line or 0, end_column or 0)
