"""Finds the shape of an op's result once for each kind of operands.

A trace runs each op on fake tensors, only to learn its result's shape, strides and type. PyTorch's
own cache of these is slow even for a hit, and leaves out some views. This one lasts for one trace,
and lies below the graph and below autograd: each op is still recorded, with its own operands.
"""

import contextlib
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from shardwright.importer.patches import replacing

_SCALARS = {bool, int, float, str, type(None)}
_SCALARS |= {torch.dtype, torch.device, torch.layout, torch.memory_format}
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class _Kind(NamedTuple):
    """All that a fake kernel can see of a tensor."""

    shape: torch.Size
    strides: tuple[int, ...]
    offset: int
    storage_bytes: int
    dtype: torch.dtype
    device: torch.device
    flags: tuple[bool, ...]


class _UncommonError(Exception):
    """A value has more to it than a key can say."""


def remembering_results() -> contextlib.AbstractContextManager[object]:
    """To be entered around torch.export.export."""
    theirs = FakeTensorMode.dispatch
    # A result's kind, and whether it shares its first operand's memory.
    known: dict[Hashable, tuple[_Kind, bool]] = {}

    def dispatch(
        mode: FakeTensorMode,
        op: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        tensors: list[FakeTensor] = []
        key = _make_key(mode, op, args, kwargs or {}, tensors) if _is_pure(op) else None
        if key is not None and (entry := known.get(key)):
            return _make_result(mode, *entry, tensors[0])
        result = theirs(mode, op, types, args, kwargs or {})
        if key is not None and (entry := _learn(mode, result, tensors)):
            known[key] = entry
        return result

    return replacing(FakeTensorMode, "dispatch", dispatch)


@functools.cache
def _is_pure(op: object) -> bool:
    """Whether its fake kernel is PyTorch's own, reads no values, and changes nothing."""
    if not isinstance(op, OpOverload) or op.namespace != "aten" or op._schema.is_mutable:
        return False
    return _READS_VALUES.isdisjoint(op.tags) and op not in FakeTensorMode.lift_fns


def _make_key(
    mode: FakeTensorMode,
    op: OpOverload,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    tensors: list[FakeTensor],
) -> Hashable | None:
    """Appends the operands to `tensors`. Without any, a result depends on the default device."""

    def describe(x: Any) -> Hashable:
        if type(x) in _SCALARS:
            return type(x), x
        if isinstance(x, list | tuple):
            return tuple(map(describe, x))
        tensors.append(x)
        return _find_kind(mode, x)

    try:
        operands = describe(args), tuple(kwargs), tuple(map(describe, kwargs.values()))
    except _UncommonError:
        return None
    settings = mode, torch.get_default_dtype(), torch.is_inference_mode_enabled()
    return (op, settings, operands) if tensors else None


def _find_kind(mode: FakeTensorMode, x: Any) -> _Kind:
    if type(x) is not FakeTensor or x.fake_mode is not mode or x.constant is not None:
        raise _UncommonError
    if x.layout is not torch.strided or x._has_symbolic_sizes_strides:
        raise _UncommonError
    offset, size = x.storage_offset(), x.untyped_storage().nbytes()
    if type(offset) is not int or type(size) is not int:
        raise _UncommonError
    flags = x.requires_grad, x.is_conj(), x.is_neg(), x.is_inference()
    return _Kind(x.shape, x.stride(), offset, size, x.dtype, x.fake_device, flags)


def _learn(
    mode: FakeTensorMode, result: Any, operands: Sequence[FakeTensor]
) -> tuple[_Kind, bool] | None:
    """None unless `_make_result` gives the very same kind of tensor, in the same memory."""
    try:
        kind = _find_kind(mode, result)
    except _UncommonError:
        return None
    is_view = any(x.untyped_storage() is result.untyped_storage() for x in operands)
    # Among several operands that happen to share memory, it would be unclear whose view it is.
    if is_view and (len(operands) > 1 or result is operands[0]):
        return None
    is_same = _find_kind(mode, _make_result(mode, kind, is_view, operands[0])) == kind
    return (kind, is_view) if is_same else None


def _make_result(mode: FakeTensorMode, kind: _Kind, is_view: bool, first: FakeTensor) -> FakeTensor:
    with torch._C._DisableTorchDispatch(), torch._C._DisablePythonDispatcher():
        meta = torch.empty_strided(kind.shape, kind.strides, dtype=kind.dtype, device="meta")
        if is_view:
            meta.set_(first.untyped_storage(), kind.offset, kind.shape, kind.strides)
        return FakeTensor(mode, meta, kind.device)
