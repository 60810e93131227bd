"""Gives a line to the ops that run outside any forward(): those of a hook, or of `loss=`.

torch.export keeps only the frames of functions named `forward`, which for these is just ours.
"""

import contextlib
from pathlib import Path
from traceback import StackSummary

import torch
from torch.fx.proxy import TracerBase

from shardwright.importer.patches import replacing
from shardwright.importer.sources import is_infrastructure

_IMPORTER = f"{Path(__file__).parent}/"
# Where PyTorch's own hooks are, such as those of weight_norm and of pruning.
_TORCH_HOOKS = f"{Path(torch.nn.utils.__file__).parent}/"


def locating_hooks() -> contextlib.AbstractContextManager[object]:
    theirs = TracerBase._filter_traceback_frames

    def choose_frames(tracer: TracerBase, stack: StackSummary) -> StackSummary:
        kept = theirs(tracer, stack)
        if not kept or not kept[-1].filename.startswith(_IMPORTER):
            return kept
        inner = stack[stack.index(kept[-1]) :]
        users = [x for x in inner if not is_infrastructure(x.filename)]
        hooks = [x for x in inner if x.filename.startswith(_TORCH_HOOKS)]
        return StackSummary.from_list([*kept, *(users or hooks)[-1:]])

    return replacing(TracerBase, "_filter_traceback_frames", choose_frames)
