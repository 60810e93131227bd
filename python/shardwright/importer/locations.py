"""Where in the user's Python an op comes from."""

import functools
import re
from dataclasses import dataclass

import torch

from shardwright.importer.sources import LIBRARIES
from shardwright.importer.trace import user_name

_FRAME = re.compile(r'^\s*File "(.*)", line (\d+),', re.MULTILINE)


@dataclass(frozen=True)
class Location:
    """Either part may be empty. The line tells the code, the module which of its instances."""

    module: str = ""
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        source = f"{self.file}:{self.line}" if self.file else "<unknown line>"
        return f"{source} in {self.module}" if self.module else source


def locate(node: torch.fx.Node) -> Location:
    modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    module = user_name(modules[-1]) if modules else ""
    return Location(module, *_innermost_user_frame(node.meta.get("stack_trace") or ""))


@functools.lru_cache(maxsize=1024)
def _innermost_user_frame(stack_trace: str) -> tuple[str, int]:
    frames = [(file, int(line)) for file, line in _FRAME.findall(stack_trace)]
    user_frames = [frame for frame in frames if not frame[0].startswith(LIBRARIES)]
    return (user_frames or frames or [("", 0)])[-1]
