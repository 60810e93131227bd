"""Keeps torch.export from losing a torch.no_grad() that lies inside a torch.autocast.

Export cuts the graph at each change of the grad mode, and keeps the change only if it is the first
node of its piece. But a piece that is cut from an autocast block first enters that block again. The
ops of a teacher model, say, would then silently get gradients.
"""

import contextlib

import torch
from torch._export.passes import replace_set_grad_with_hop_pass as export_pass
from torch.fx import Node

from shardwright.importer.patches import replacing


def _changes_grad_mode(piece: Node, omit_if_same_with_ambient: bool = False) -> bool:
    if piece.op != "call_module":
        return False
    graph = getattr(piece.graph.owning_module, str(piece.target)).graph
    changes = graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    return any(
        not omit_if_same_with_ambient or change.args[0] != torch.is_grad_enabled()
        for change in changes
    )


def keeping_grad_modes() -> contextlib.AbstractContextManager[object]:
    """To be entered around torch.export.export."""
    return replacing(export_pass, "_is_set_grad_enabled_sub_mod", _changes_grad_mode)
