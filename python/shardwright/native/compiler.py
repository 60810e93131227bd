"""The compiler: mlir/capi/compiler.h."""

import ctypes
import functools
import os
import warnings
import weakref
from ctypes import c_bool, c_char_p, c_void_p
from pathlib import Path
from typing import Any

from shardwright.errors import Error
from shardwright.native.library import load_library


@functools.cache
def _api() -> ctypes.CDLL:
    return load_library(
        "mlir/capi",
        "libshardwright_compiler.so",
        {
            "shardwrightCompilerCreate": [c_void_p],
            "shardwrightCompilerDestroy": [None, c_void_p],
            "shardwrightCompilerShard": [c_bool, c_void_p, *[c_char_p] * 6],
            "shardwrightCompilerReport": [c_char_p, c_void_p, c_char_p],
            "shardwrightCompilerExplain": [c_char_p, c_void_p, c_char_p],
            "shardwrightCompilerWriteBundle": [c_bool, c_void_p, c_char_p],
            "shardwrightCompilerErrors": [c_char_p, c_void_p],
            "shardwrightCompilerWarnings": [c_char_p, c_void_p],
        },
    )


class ShardedProgram:
    """A model after the sharding passes and before code generation."""

    def __init__(self, ir: str, plan: str, target: str, architectures: str):
        self._handle = _api().shardwrightCompilerCreate()
        weakref.finalize(self, _api().shardwrightCompilerDestroy, self._handle)
        shard = _api().shardwrightCompilerShard
        self._call(shard, ir, "<module>", plan, "<plan>", target, architectures)

    def report(self, form: str) -> str:
        return str(self._call(_api().shardwrightCompilerReport, form), "utf-8")

    def explain(self, name: str) -> str:
        return str(self._call(_api().shardwrightCompilerExplain, name), "utf-8")

    def write_bundle(self, path: Path) -> None:
        self._call(_api().shardwrightCompilerWriteBundle, path)

    def _call(self, function: Any, *strings: str | Path) -> Any:
        result = function(self._handle, *map(os.fsencode, strings))
        notes = _api().shardwrightCompilerWarnings(self._handle).decode(errors="replace")
        for note in filter(None, notes.strip().split("\n\n")):
            warnings.warn(note, skip_file_prefixes=(str(Path(__file__).parents[1]),), stacklevel=2)
        if result is None or result is False:
            errors = _api().shardwrightCompilerErrors(self._handle)
            raise Error(errors.decode(errors="replace").strip())
        return result
