"""Tells the user's code from that of libraries."""

import contextlib
import functools
import inspect
import itertools
import operator
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath
import numpy
import sympy
import torch

# PyTorch and this package.
LIBRARIES = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/")

_PACKAGES = tuple({f"{sysconfig.get_path(kind)}/" for kind in ("purelib", "platlib")})
_STANDARD_LIBRARY = (f"{Path(contextlib.__file__).parent}/", "<frozen ")
_TRACER = tuple(
    f"{Path(x).parent}/"
    for x in (
        torch.__file__,
        numpy.__file__,
        sympy.__file__,
        mpmath.__file__,
        Path(__file__).parent,
    )
)


@functools.cache
def is_installed(file: str) -> bool:
    """Whether the file is of a library, such as Hugging Face's, and not the user's own."""
    return is_infrastructure(file) or "-packages/" in file or file.startswith(_PACKAGES)


@functools.cache
def is_infrastructure(file: str) -> bool:
    """Whether the file is Python's, PyTorch's, ours or of what they build on, and so no model's."""
    is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file
    return is_standard or file.startswith(_TRACER)


def is_standard_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in sys.stdlib_module_names


def file_of_class(kind: type) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def current_line() -> str:
    """The innermost line of the model's code that is running, as "file:line"."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not is_infrastructure(frame.f_code.co_filename):
            return f"{frame.f_code.co_filename}:{line}"
    return "<unknown line>"


def is_importing() -> bool:
    """Whether the running code is that of a library which forward() loads on first use."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        if frame.f_globals.get("__name__") == "shardwright.importer.trace":
            return False
    return False


def is_among(value: object, candidates: tuple[object, ...]) -> bool:
    """By identity, since comparing might run the user's code."""
    return any(map(operator.is_, candidates, itertools.repeat(value)))


def line_of(function: Callable[..., Any]) -> str:
    """Where a hook or another callable is defined."""
    while inner := getattr(function, "func", None) or getattr(function, "hook", None):
        function = inner
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)
