"""Complex tensors, for which the IR has no type.

The value of a complex variable is what torch.view_as_real() would give: a real tensor with a last
dimension of two. PyTorch's gradients of real tensors are those of that form.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree as pytree

from shardwright.importer.aliases import Variable, View
from shardwright.importer.builder import Intent, Value
from shardwright.importer.complex_ops import REFUSAL, REWRITES, Pairs
from shardwright.importer.decompose import Apply, record
from shardwright.importer.operands import list_operands
from shardwright.importer.syntax import UnsupportedError


def has_complex(*trees: Any) -> bool:
    leaves = (x.example if isinstance(x, Variable) else x for x in list_operands(trees))
    return any(x.is_complex() if torch.is_tensor(x) else isinstance(x, complex) for x in leaves)


def apply_to_complex(
    op: OpOverload,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    examples: Any,
    fake_mode: FakeTensorMode,
    apply: Apply,
) -> Any:
    """Gives the Variables of the results, or NotImplemented to leave `op` to its decomposition."""
    if op not in REWRITES:
        if op._can_decompose() or op in decomposition_table:
            return NotImplemented
        raise UnsupportedError(REFUSAL)

    def unpack(variable: Variable) -> Variable | Pairs:
        z = variable.example
        if not z.is_complex():
            return variable
        with fake_mode:
            example = torch.view_as_real(z.conj() if z.is_conj() else z)
        view = View(variable, _kept_wide, lambda _, new: new)
        return Pairs(Variable(example, _kept_wide(variable.read()), view))

    def pack(example: torch.Tensor, real: Variable) -> Variable:
        first = args[0]
        if not (isinstance(first, Variable) and first.shares_memory_with(example)):
            return Variable(example, real.read())
        if real.owner is first.owner:
            return Variable(example, real.read(), View(real, lambda x: x, lambda _, new: new))
        return Variable(example, real.read(), View(first, _refuse_write, _refuse_write))

    tensors, structure = pytree.tree_flatten(examples)
    operands, keywords = pytree.tree_map_only(Variable, unpack, (list(args), dict(kwargs)))

    def rewrite(*args: Any, **kwargs: Any) -> Any:
        return REWRITES[op](tensors[0], *args, **kwargs)

    with torch._C._DisableAutocast():
        results = pytree.tree_leaves(record(rewrite, operands, keywords, fake_mode, apply))
    return pytree.tree_unflatten(list(map(pack, tensors, results)), structure)


def _kept_wide(pairs: Value) -> Value:
    """A plan's `precision` leaves complex numbers alone, as autocast does."""
    if pairs.dtype.is_complex:  # It stands for the result of an op that was refused.
        return dataclasses.replace(pairs, shape=(*pairs.shape, 2), dtype=pairs.dtype.to_real())
    return pairs.meant_as(Intent.EXPLICIT) if pairs.dtype == torch.float32 else pairs


def _refuse_write(*_: Value) -> NoReturn:
    raise UnsupportedError("after a write to a complex tensor or its conj(); use conj_physical()")
