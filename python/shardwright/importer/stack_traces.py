"""Gives each node of an exported graph only the line and the module that its location names.

torch.export would look up the source of all frames for each op, a few hundred, and keep those of
functions named `forward`. For the ops of a hook, or of `loss=`, that would be just ours.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import uninteresting_files
from torch.fx.proxy import TracerBase

from shardwright.importer.patches import replacing
from shardwright.importer.sources import LIBRARIES, is_infrastructure

_IMPORTER = f"{Path(__file__).parent}/"
# Where PyTorch's own hooks are, such as those of weight_norm and of pruning.
_TORCH_HOOKS = f"{Path(torch.nn.utils.__file__).parent}/"


def spell_frame(file: str, line: int) -> str:
    """As a node's `stack_trace` has it."""
    return f'File "{file}", line {line},'


def locating_ops() -> contextlib.AbstractContextManager[object]:
    """To be entered around torch.export.export."""
    theirs = TracerBase.create_node

    def create_node(tracer: TracerBase, kind: str, *args: Any, **kwargs: Any) -> Node:
        records, tracer.record_stack_traces = tracer.record_stack_traces, False
        try:
            node = theirs(tracer, kind, *args, **kwargs)
        finally:
            tracer.record_stack_traces = records
        if records and (modules := node.meta.get("nn_module_stack")):
            node.meta["nn_module_stack"] = dict([next(reversed(modules.items()))])
        is_op = kind not in ("placeholder", "output")
        if records and is_op and not node.stack_trace and (frame := _choose_frame()):
            node.meta["stack_trace"] = spell_frame(frame.f_code.co_filename, frame.f_lineno)
        return node

    return replacing(TracerBase, "create_node", create_node)


def _choose_frame() -> FrameType | None:
    """The innermost that is the model's, or else the innermost."""
    innermost = None
    for frame in _find_candidates(sys._getframe(1)):
        if not frame.f_code.co_filename.startswith(LIBRARIES):
            return frame
        innermost = innermost or frame
    return innermost


def _find_candidates(start: FrameType) -> Iterator[FrameType]:
    """The frames of `forward` methods, from the innermost. If that is ours, a hook's is first."""
    frame: FrameType | None = start
    is_first = True
    while frame:
        code = frame.f_code
        if code.co_name == "forward" and code.co_filename not in uninteresting_files():
            if is_first and code.co_filename.startswith(_IMPORTER):
                yield from _find_hook(start, frame)
            is_first = False
            yield frame
        frame = frame.f_back


def _find_hook(start: FrameType, end: FrameType) -> list[FrameType]:
    frames = [start]
    while (caller := frames[-1].f_back) and caller is not end:
        frames.append(caller)
    users = [x for x in frames if not is_infrastructure(x.f_code.co_filename)]
    hooks = [x for x in frames if x.f_code.co_filename.startswith(_TORCH_HOOKS)]
    return (users or hooks)[:1]
