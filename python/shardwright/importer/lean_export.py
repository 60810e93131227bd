"""Keeps torch.export from making what the importer never reads."""

import contextlib
from collections.abc import Iterator

from torch.export import _trace
from torch.fx import GraphModule
from torch.fx.experimental import proxy_tensor

from shardwright.importer.patches import replacing


@contextlib.contextmanager
def skipping_summaries() -> Iterator[None]:
    """A node's `tensor_meta` and `unbacked_bindings` only repeat parts of its `val`."""
    with (
        replacing(proxy_tensor, "_extract_tensor_metadata", lambda _: None),
        replacing(_trace, "_replace_unbacked_bindings", lambda _: None),
    ):
        yield


def writing_no_code() -> contextlib.AbstractContextManager[object]:
    """After each of its passes, export prints the whole graph as Python and compiles that.

    To be entered only when forward() has returned, since that may build and call graphs of its own.
    """

    def recompile(module: GraphModule) -> None:
        vars(module).setdefault("_code", "")  # For str(), in PyTorch's logs.

    return replacing(GraphModule, "recompile", recompile)
