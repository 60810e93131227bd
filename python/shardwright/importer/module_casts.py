"""Lets forward() call `layer.to(...)` where that changes nothing, as some models do."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from shardwright.errors import Error
from shardwright.importer.patches import replacing
from shardwright.importer.sources import current_line


@contextlib.contextmanager
def skipping_idle_casts(root: torch.nn.Module) -> Iterator[None]:
    """To be entered while `root` is traced. PyTorch would try to swap the traced parameters."""
    theirs: Callable[..., object] = torch.nn.Module._apply
    own = set(map(id, root.modules()))

    def apply(
        module: torch.nn.Module, convert: Callable[..., torch.Tensor], recurse: bool = True
    ) -> object:
        if id(module) not in own or not list(module.parameters(recurse)):
            return theirs(module, convert, recurse)
        for x in (*module.parameters(recurse), *module.buffers(recurse)):
            converted = convert(x)
            if (converted.dtype, converted.device) != (x.dtype, x.device):
                raise Error(
                    f"{current_line()}: forward() changes the type or the device of a "
                    f"{type(module).__name__}; do so before compiling it"
                )
        return module

    with replacing(torch.nn.Module, "_apply", apply):
        yield
