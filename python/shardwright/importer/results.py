"""Maps a module's result to a flat list of named tensors and back, and finds the loss in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.utils import _pytree as pytree

from shardwright.errors import Error, suggest_spelling
from shardwright.guards import is_plain
from shardwright.importer.arguments import describe
from shardwright.importer.trees import Record, map_leaves, named_leaves

# The name of a result or of an attribute that forward() sets, or a function of the module's result.
Loss = str | Callable[[Any], torch.Tensor] | None

METRICS = "metrics."
# The metrics that the compiler adds.
_OWN_METRICS = ("grad_norm", "lr", "loss_scale")


@dataclass(frozen=True, slots=True)
class _Slot:
    """The place of the tensor with this name. Its own `__new__` keeps it from being a record."""

    name: str
    is_complex: bool

    def __new__(cls, name: str, is_complex: bool) -> "_Slot":
        return object.__new__(cls)

    def take_from(self, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """A program gives complex numbers as pairs."""
        tensor = tensors[self.name]
        is_pairs = self.is_complex and not tensor.is_complex()
        return torch.view_as_complex(tensor) if is_pairs else tensor


class AbsentCache:
    """Stands for a cache of keys and values among the results. A loop that decodes would take None
    for an empty cache, and lose its context."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<a cache, which a compiled module does not fill; pass the whole sequence each time>"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self!r} has no '{name}'")


def is_cache(value: object) -> bool:
    bases = {(kind.__module__, kind.__name__) for kind in type(value).__mro__}
    return isinstance(value, AbsentCache) or ("transformers.cache_utils", "Cache") in bases


class Template:
    """A value whose tensors were taken out, to be filled with others."""

    def __init__(self, value: object, name_of: Callable[[str, torch.Tensor], str | None]):
        """`name_of` gets each tensor with its path, and says None for one that stays."""

        def take(path: str, leaf: Any) -> Any:
            name = name_of(path, leaf) if isinstance(leaf, torch.Tensor) else None
            return leaf if name is None else _Slot(name, leaf.is_complex())

        self._value = map_leaves(take, value)
        self._leaves, self._structure = pytree.tree_flatten(self._value)
        self._has_records = any(isinstance(x, Record) for _, x in named_leaves(self._value))

    def fill(self, tensors: Mapping[str, torch.Tensor]) -> Any:
        def put(_: str, leaf: Any) -> Any:
            return leaf.take_from(tensors) if isinstance(leaf, _Slot) else leaf

        if self._has_records:
            return map_leaves(put, self._value)
        return pytree.tree_unflatten([put("", leaf) for leaf in self._leaves], self._structure)


def flatten_result(result: object) -> tuple[dict[str, torch.Tensor], Template]:
    result = _without_caches(result)
    for path, leaf in named_leaves(result):
        if not (isinstance(leaf, torch.Tensor | Record | AbsentCache) or is_plain(leaf)):
            raise Error(
                f"the module's result '{path}' is a {type(leaf).__name__}; results must be "
                "tensors, or containers or plain objects that hold them"
            )
    tensors = _name_tensors(result)
    if not tensors:
        raise Error("the module returns no tensor")
    names = iter(tensors)
    return tensors, Template(result, lambda path, tensor: next(names))


def select_loss(result: object, loss: Loss, module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The loss, and the other scalar results as metrics. `module` has just given `result`."""
    bare = _without_caches(result)
    tensors = _name_tensors(bare)
    if callable(loss):
        chosen = loss(result)
    elif (name := loss or _guess_loss(bare, tensors, module)) in tensors:
        chosen = tensors.pop(name)
    elif name in (stored := _find_stored(module)):
        chosen = stored[name]
    else:
        known = [*tensors, *stored]
        hint = suggest_spelling(name, known) or f"; it has {_list(known)}"
        raise Error(
            f"loss= names '{name}', which is neither a result of the module nor a tensor that "
            f"forward() stores in an attribute{hint}"
        )
    if not _is_float_scalar(chosen):
        source = "loss= gives" if loss else "the module returns"
        raise Error(f"training needs a scalar loss, but {source} {describe(chosen)}")
    for path, leaf in named_leaves(bare):
        if isinstance(leaf, int | float | torch.SymInt | torch.SymFloat) and path[:1].isalpha():
            tensors[path] = torch.full((), cast(float, leaf))
    metrics = {
        METRICS + (f"model.{key}" if key in _OWN_METRICS else key): value.detach().reshape(())
        for key, value in tensors.items()
        if value.numel() == 1 and not value.is_complex()
    }
    return {"loss": chosen.reshape(()), **metrics}


def _find_stored(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The tensors that this trace has put in attributes. Those of earlier calls are real ones."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, child in module.named_modules()
        for name, value in vars(child).items()
        if isinstance(value, torch.Tensor) and is_fake(value)
    }


def _guess_loss(
    result: object, tensors: Mapping[str, torch.Tensor], module: torch.nn.Module
) -> str:
    """The `loss` field; the first element of a tuple or list; or else the only float scalar."""
    scalars = [name for name, value in tensors.items() if _is_float_scalar(value)]
    if "loss" in tensors:
        return "loss"
    if not scalars:
        first = next(iter(tensors.values()), result)
        stored = [name for name, value in _find_stored(module).items() if _is_float_scalar(value)]
        way_out = "does it need labels, or a function as loss=?"
        if stored:
            way_out = f"if it is one that forward() stores, name that, as in loss='{stored[0]}'"
        raise Error(
            f"training needs a scalar loss, but the module returns {describe(first)}; {way_out}"
        )
    first_element = pytree.tree_leaves(result)[0] if type(result) in (tuple, list) else None
    if len(scalars) == 1 or tensors[scalars[0]] is first_element:
        return scalars[0]
    raise Error(
        f"any of the module's results {_list(scalars)} could be the loss; "
        f"choose one, as in loss='{scalars[-1]}'"
    )


def _name_tensors(result: object) -> dict[str, torch.Tensor]:
    tensors: dict[str, torch.Tensor] = {}
    for path, leaf in named_leaves(result):
        if isinstance(leaf, torch.Tensor):
            name = path if path[:1].isalpha() else f"result{len(tensors)}"
            if name in tensors:
                raise Error(f"two of the module's results have the name '{name}'")
            tensors[name] = leaf
    return tensors


def _without_caches(result: Any) -> Any:
    """Hugging Face's models also return their keys and values, which only generation needs."""
    return pytree.tree_map(lambda leaf: AbsentCache() if is_cache(leaf) else leaf, result)


def _is_float_scalar(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel() == 1


def _list(names: Any) -> str:
    return ", ".join(f"'{name}'" for name in names)


def with_prefix(prefix: str, results: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Those of a program's results whose names start so, under the rest of their names."""
    return {name.removeprefix(prefix): x for name, x in results.items() if name.startswith(prefix)}
