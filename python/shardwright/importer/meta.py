"""Recovers the values that a module on the meta device has lost, and that no checkpoint holds."""

import contextlib
import copy
import functools
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _Literals(TorchFunctionMode):
    """Makes `torch.tensor(0.0, device=x.device)` on the CPU first, where it keeps its value."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.new_tensor:
            like, *args = args
            inherited = {"dtype": like.dtype, "device": like.device}
            given = {key: value for key, value in kwargs.items() if value is not None}
            func, kwargs = torch.tensor, inherited | given
        if func in (torch.tensor, torch.as_tensor, torch.asarray):
            device = torch.device(kwargs.get("device") or torch.get_default_device())
            if device.type == "meta" and args and not isinstance(args[0], torch.Tensor):
                kwargs = kwargs | {"device": "cpu"}
                return func(*args, **kwargs).to(device)
        return func(*args, **kwargs)


def keeping_literals(module: torch.nn.Module) -> contextlib.AbstractContextManager[object]:
    """To be entered while `module` is traced."""
    is_meta = any(parameter.is_meta for parameter in module.parameters())
    return _Literals() if is_meta else contextlib.nullcontext()


def recreate_buffers(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The meta buffers that the module's own initializers compute, such as Llama's `inv_freq`.

    The initializers run twice, on buffers of zeros and of ones. A buffer that then differs is
    random, or not wholly set, and is left out.
    """
    saved = _saved_names(module)
    names = [name for name, x in module.named_buffers() if x.is_meta and name not in saved]
    if not names:
        return {}
    try:
        with torch.random.fork_rng(devices=()):
            first, second = (_initialized(module, fill) for fill in (0, 1))
    except Exception as error:  # The values may never be needed, or may be in a checkpoint.
        warnings.warn(f"cannot compute the module's meta buffers: {error}", stacklevel=2)
        return {}
    pairs = {name: (first.get_buffer(name), second.get_buffer(name)) for name in names}
    return {name: a for name, (a, b) in pairs.items() if not a.is_meta and torch.equal(a, b)}


def _saved_names(module: torch.nn.Module) -> set[str]:
    """What a checkpoint must hold: `state_dict()`, less what Hugging Face lets it lack."""
    optional = {
        pattern
        for child in module.modules()
        for pattern in getattr(child, "_keys_to_ignore_on_load_missing", None) or ()
    }
    names = module.state_dict(keep_vars=True)
    return {name for name in names if not any(re.search(pattern, name) for pattern in optional)}


def _initialized(module: torch.nn.Module, fill: int) -> torch.nn.Module:
    """A copy with meta parameters, which cost nothing to initialize, and real buffers."""
    stand_ins: dict[int, Any] = {}
    for parameter in module.parameters():
        stand_ins[id(parameter)] = torch.nn.Parameter(parameter.detach().to("meta"), False)
    for buffer in module.buffers():
        if buffer.is_meta:
            stand_ins[id(buffer)] = torch.full_like(buffer, fill, device="cpu")
    twin = copy.deepcopy(module, stand_ins)
    with torch.device("cpu"), torch.no_grad():
        for path, owner in module.named_modules():
            if any(buffer.is_meta for buffer in owner.buffers(recurse=False)):
                _find_initializer(twin, path)()
    return twin


def _find_initializer(root: torch.nn.Module, path: str) -> Callable[[], object]:
    """Hugging Face's, from the nearest model around the submodule, or else PyTorch's."""
    owner = root.get_submodule(path)
    paths = ["", *itertools.accumulate(path.split("."), "{}.{}".format)]
    for model in map(root.get_submodule, reversed(paths)):
        if callable(initialize := getattr(model, "_init_weights", None)):
            return functools.partial(initialize, owner)
    return getattr(owner, "reset_parameters", lambda: None)
