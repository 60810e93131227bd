"""Notes, in the exported graph, the model's own activation checkpointing.

torch.export records a checkpointed function as plain ops. So while it traces, each call of
torch.utils.checkpoint notes itself in the metadata of the nodes that it makes. That also covers
checkpoint_sequential, checkpoint_wrapper and Hugging Face's models, which all call it.
recomputed_spans.py carries the notes into the IR.
"""

import contextlib
import itertools
import os
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import torch
import torch.utils.checkpoint
from torch.fx.traceback import annotate, preserve_node_meta

from shardwright.errors import Error
from shardwright.importer.patches import replacing

# Keys of a node's metadata: the calls around it, from the outermost, and whether the
# innermost returns it.
CALLS = "shardwright.checkpoints"
IS_RESULT = "shardwright.is_result"

_LIBRARIES = (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))


class Call(NamedTuple):
    """One call of checkpoint(). `source` is the line that made it."""

    number: int
    is_reentrant: bool
    source: str

    def refuse_buffer_write(self) -> NoReturn:
        raise Error(
            f"{self.source}: a checkpointed function writes to a buffer, which PyTorch would "
            "write a second time in the backward pass; move the write out of it, or use "
            "recompute= in place of checkpointing, which writes once"
        )


class _Marker:
    def __init__(self, module: torch.nn.Module):
        # Walking the module at each call would take time quadratic in its layers.
        self._buffers = [x._buffers.values() for x in module.modules()]
        self._numbers = itertools.count()
        self._open: tuple[Call, ...] = ()

    @contextlib.contextmanager
    def marking(self, *, is_reentrant: bool) -> Iterator[None]:
        outer, call = self._open, Call(next(self._numbers), is_reentrant, _find_caller())
        buffers = self._list_buffers()
        self._open = (*outer, call)
        try:
            with preserve_node_meta(), annotate({CALLS: self._open}):
                yield
        finally:
            self._open = outer
        if list(map(id, buffers)) != list(map(id, self._list_buffers())):
            call.refuse_buffer_write()

    def _list_buffers(self) -> list[torch.Tensor | None]:
        return list(itertools.chain.from_iterable(self._buffers))

    def call_reentrant(self, function: Callable[..., Any], _: bool, *args: Any) -> Any:
        """As CheckpointFunction.apply, whose gradient reaches only the tensors that it returns,
        alone or in a tuple, and only if an argument needs one."""
        tensors = [x for x in args if isinstance(x, torch.Tensor)]
        if not torch.is_grad_enabled() or not any(x.requires_grad for x in tensors):
            torch.utils.checkpoint.check_backward_validity(args)
            with torch.no_grad():
                return function(*args)
        with self.marking(is_reentrant=True):
            results = function(*args)
            with annotate({IS_RESULT: True}):
                if isinstance(results, tuple):
                    parts = map(_as_result, results)
                    return getattr(results, "_make", tuple)(parts)
                return _as_result(results)


def _as_result(value: object) -> object:
    return value.clone() if isinstance(value, torch.Tensor) else value


def _find_caller() -> str:
    for frame, line in traceback.walk_stack(None):
        file = frame.f_code.co_filename
        if not file.startswith(_LIBRARIES) and file != contextlib.__file__:
            return f"{file}:{line}"
    return "<unknown line>"


@contextlib.contextmanager
def marking_checkpoints(module: torch.nn.Module, *, for_gradients: bool) -> Iterator[None]:
    """To be entered while `module` is traced.

    Users import checkpoint() by name, so this replaces the two helpers that it looks up when it
    is called. Other threads still get PyTorch's.
    """
    if not for_gradients:
        yield
        return
    marker, library = _Marker(module), torch.utils.checkpoint
    with (
        replacing(library, "_checkpoint_hook", lambda _: marker.marking(is_reentrant=False)),
        replacing(library.CheckpointFunction, "apply", marker.call_reentrant),
    ):
        yield
