"""Catches the calls in forward() that leave no trace: random draws, clocks and the like."""

import contextlib
import datetime
import dis
import os
import random
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy
import torch

from shardwright.errors import Error
from shardwright.importer import sources
from shardwright.importer.monitoring import listening

_GENERATORS = (random.Random, numpy.random.RandomState, numpy.random.Generator)
_RANDOM_MODULES = ("secrets", "numpy.random.mtrand")
_OTHER_DRAWS = (os.urandom, uuid.uuid4)
_CLOCKS = tuple(
    getattr(time, name + unit)
    for name in ("time", "monotonic", "perf_counter", "process_time")
    for unit in ("", "_ns")
)
_SAVED_HOOKS = "has hooks on saved tensors, which a compiled step would not run; remove them"
DRAW = (
    "draws a random number outside PyTorch, which a compiled step would draw only once; use "
    "torch.rand() with torch.where(), or sw.LayerDrop to skip layers"
)


@contextlib.contextmanager
def refusing_hidden_inputs() -> Iterator[list[str]]:
    """The list gets the lines that read a clock, which is harmless if only to time something."""
    thread = threading.get_ident()
    clock_reads: list[str] = []
    refusals: list[Error] = []

    def on_call(code: CodeType, offset: int, function: Any, first: Any) -> Any:
        if sources.is_infrastructure(code.co_filename):
            return sys.monitoring.DISABLE
        if threading.get_ident() != thread:
            return None
        is_clock, complaint = _is_clock(function), _find_complaint(function, first)
        if type(first) is torch.SymInt and _tells_from_int(function, code, offset):
            complaint = f"passes a size to {function.__name__}(), which needs a plain int"
        if (is_clock or complaint) and not sources.is_importing():
            if is_clock:
                clock_reads.append(sources.current_line())
                return None
            refusals.append(Error(f"{sources.current_line()}: forward() {complaint}"))
            raise refusals[0]
        return None

    with listening({sys.monitoring.events.CALL: on_call}):
        yield clock_reads
    if refusals:  # forward() has caught it.
        raise refusals[0]


def _find_complaint(function: Any, first: Any) -> str | None:
    """`first` is the object if `function` is its method. Nothing here may run the user's code."""
    if issubclass(type(function), type):
        hooks = torch.autograd.graph.saved_tensors_hooks
        # PyTorch's own, such as save_on_cpu, give back the values that they got.
        is_users = issubclass(function, hooks) and not function.__module__.startswith("torch.")
        return _SAVED_HOOKS if is_users or function is hooks else None
    # PyTorch replaces torch.manual_seed when it first traces, so these are looked up each time.
    seedings = torch.manual_seed, torch.random.manual_seed, torch.seed, torch.set_rng_state
    if sources.is_among(function, seedings):
        return "sets PyTorch's seed, which a compiled step would not do; set it before the call"
    if not _is_function(function):
        return None
    owner = getattr(function, "__self__", None)
    is_method = issubclass(type(first), _GENERATORS) and hasattr(first, function.__name__)
    is_draw = (
        is_method
        or issubclass(type(owner), _GENERATORS)
        or sources.is_among(function, _OTHER_DRAWS)
    )
    return DRAW if is_draw or getattr(function, "__module__", "") in _RANDOM_MODULES else None


def _tells_from_int(function: Any, code: CodeType, offset: int) -> bool:
    """Whether the call at `offset` gives another result for a size that varies than for an int."""
    if function is not isinstance:
        return sources.is_among(function, (type, str, repr, format))
    # The second argument is not reported, so look at the names within the call's parentheses.
    instructions = [x for x in dis.get_instructions(code) if x.offset <= offset]
    start = max((i for i, x in enumerate(instructions) if x.argval == "isinstance"), default=0)
    names = {x.argval for x in instructions[start:] if isinstance(x.argval, str)}
    return "SymInt" not in names and not names.isdisjoint(("int", "Integral", "Number", "Real"))


def _is_function(value: object) -> bool:
    name = type(value).__name__
    return "function" in name or "method" in name


def _is_clock(function: Any) -> bool:
    if sources.is_among(function, _CLOCKS):
        return True
    owner = getattr(function, "__self__", None) if _is_function(function) else None
    return sources.is_among(owner, (datetime.datetime, datetime.date))
