"""Finds the op that only computes what another writes, in place or to its `out=`."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from shardwright.importer.syntax import UnsupportedError

# An op that makes a tensor takes these from its `out=`.
_TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")


def _list_inputs(op: OpOverload) -> list[tuple[str, str]]:
    return [
        (x.name, str(x.type))
        for x in op._schema.arguments
        if not (x.is_out or (x.kwarg_only and x.name in _TENSOR_OPTIONS))
    ]


def _find_overload(packet: Any, like: OpOverload) -> OpOverload | None:
    """The one that takes the inputs of `like`, and writes to none."""
    overloads = (getattr(packet, name) for name in packet.overloads())
    inputs = _list_inputs(like)
    return next(
        (x for x in overloads if not x._schema.is_mutable and _list_inputs(x) == inputs), None
    )


def out_of_place(op: OpOverload) -> OpOverload | None:
    """`add.Tensor` for `add_.Tensor`, and `transpose.int` for `transpose_.default`."""
    name = op.overloadpacket.__name__
    name = re.sub("^__i", "__", name) if name.endswith("__") else name.removesuffix("_")
    # Where the plain name is another op's, as normal_'s is, PyTorch adds this suffix.
    packet = getattr(torch.ops.aten, f"{name}_functional", getattr(torch.ops.aten, name, None))
    found: OpOverload | None = getattr(packet, op._overloadname, None)
    if found is None and packet is not None and torch.Tag.inplace_view in op.tags:
        return _find_overload(packet, op)
    return None if found is None or found._schema.is_mutable else found


def without_out(op: OpOverload) -> Callable[..., Any] | None:
    """For an op with `out=`, a function that computes the results, and then copies them there."""
    names = [x.name for x in op._schema.arguments if x.is_out]
    if not names or (functional := _find_overload(op.overloadpacket, op)) is None:
        return None
    takes_type = any(x.kwarg_only and x.name == "dtype" for x in functional._schema.arguments)

    def function(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in names]
        if takes_type and kwargs.get("dtype") is None:
            kwargs["dtype"] = targets[0].dtype
        results, structure = pytree.tree_flatten(functional(*args, **kwargs))
        return structure.unflatten([_store(*x) for x in zip(targets, results, strict=True)])

    return function


def _store(target: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    if target.shape == result.shape:
        return target.copy_(result)
    if target.numel():
        raise UnsupportedError("which would resize its out=; pass one of the result's shape")
    # An empty tensor gets new memory. Later ops use this op's result, and not its operand.
    return result.to(target.dtype).clone()
