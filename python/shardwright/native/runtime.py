"""The runtime: runtime/capi/runtime.h."""

import ctypes
import functools
import json
import os
import struct
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, addressof, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import torch

from shardwright.errors import Error, suggest_spelling
from shardwright.native.library import c_string, load_library

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}


_CPU = torch.device("cpu")
_TYPE_NAMES = {dtype: ctypes.create_string_buffer(name.encode()) for name, dtype in DTYPES.items()}
# What SwTensors point to is never freed, so no call in another thread can lose it.
_SHAPES: dict[tuple[int, ...], ctypes.Array[c_int64]] = {}
_pack_pointer = struct.Struct("P").pack


@functools.cache
def _header(dtype: torch.dtype, shape: tuple[int, ...]) -> bytes:
    """An SwTensor up to its last field, the data."""
    sizes = _SHAPES.setdefault(shape, (c_int64 * len(shape))(*shape))
    return struct.pack("PqP", addressof(_TYPE_NAMES[dtype]), len(shape), addressof(sizes))


def _view(*tensors: torch.Tensor) -> bytes:
    """An array of SwTensor that borrows the memory of contiguous host tensors.

    Packing it is several times faster than ctypes' structures, which a small step would notice.
    """
    return b"".join([_header(x.dtype, x.shape) + _pack_pointer(x.data_ptr()) for x in tensors])


@functools.cache
def _api() -> ctypes.CDLL:
    tensor = c_void_p
    return load_library(
        "runtime/capi",
        "libshardwright_runtime.so",
        {
            "swRuntimeError": [c_char_p],
            "swProgramLoad": [c_int, c_char_p, c_char_p, c_void_p, POINTER(c_void_p)],
            "swProgramDestroy": [c_int, c_void_p],
            "swProgramDescribe": [c_char_p, c_void_p],
            "swProgramSetTensor": [c_int, c_void_p, c_char_p, tensor],
            "swProgramGetTensor": [c_int, c_void_p, c_char_p, tensor],
            "swProgramGetShard": [c_int, c_void_p, c_char_p, c_int64, tensor],
            "swProgramLoadWeights": [c_int, c_void_p, c_char_p],
            "swProgramSaveWeights": [c_int, c_void_p, c_char_p],
            "swProgramRun": [c_int, c_void_p, tensor, c_int64, tensor, c_int64, c_int],
            "swProgramSaveCheckpoint": [c_int, c_void_p, c_char_p, c_char_p],
            "swProgramLoadCheckpoint": [c_int, c_void_p, c_char_p, POINTER(c_char_p)],
            "swJoinCheckpoint": [c_int, c_char_p, c_char_p],
        },
    )


def _check(status: int) -> None:
    if status:
        raise Error(_api().swRuntimeError().decode(errors="replace"))


def _on_host(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_meta:
        raise Error(f"'{name}' is a meta tensor, which has no values")
    if tensor.dtype not in _TYPE_NAMES or tensor.layout != torch.strided:
        raise Error(f"'{name}' has the unsupported type {tensor.type()}")
    if tensor.is_cpu and tensor.is_contiguous() and not tensor.is_neg():
        return tensor
    return tensor.detach().cpu().resolve_neg().contiguous()


def _destroy(handle: c_void_p) -> None:
    _check(_api().swProgramDestroy(handle))


def join_checkpoint(folder: str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Joins the shards of a checkpoint into one safetensors file, under PyTorch's names."""
    _check(_api().swJoinCheckpoint(c_string(folder), c_string(path)))


class LoadedProgram:
    """A bundle on its devices. `tensors` holds swProgramDescribe's entries of persistent ones."""

    def __init__(self, bundle: Path, options: Mapping[str, Any], state: "LoadedProgram | None"):
        self._handle = c_void_p()
        _check(
            _api().swProgramLoad(
                c_string(bundle),
                json.dumps(dict(options), default=os.fspath).encode(),
                state._handle if state else None,
                ctypes.byref(self._handle),
            )
        )
        self.close = weakref.finalize(self, _destroy, self._handle)
        described = self._describe_all()
        self.inputs = {entry["name"]: entry for entry in described if entry["role"] == "input"}
        self.results = {entry["name"]: entry for entry in described if entry["role"] == "result"}
        self.tensors: dict[str, dict[str, Any]] = {
            name: entry
            for entry in described
            if entry["role"] not in ("input", "result")
            for name in (entry["name"], *entry["aliases"])
        }

    def run(self, inputs: Mapping[str, torch.Tensor], *, local: bool) -> dict[str, torch.Tensor]:
        given = [_on_host(name, inputs[name]) for name in self.inputs]
        results = {name: self._allocate(e, e["shape"]) for name, e in self.results.items()}
        _check(
            _api().swProgramRun(
                self._handle,
                _view(*given),
                len(given),
                _view(*results.values()),
                len(results),
                local,
            )
        )
        return results

    def write(self, name: str, value: torch.Tensor) -> None:
        value = _on_host(name, value)
        _check(_api().swProgramSetTensor(self._handle, name.encode(), _view(value)))

    def read(self, name: str) -> torch.Tensor:
        entry = self.describe(name)
        value = self._allocate(entry, entry["shape"])
        _check(_api().swProgramGetTensor(self._handle, name.encode(), _view(value)))
        return value

    def read_shard(self, name: str, rank: int) -> torch.Tensor:
        entry = self.describe(name)
        shapes = {shard["rank"]: shard["shape"] for shard in entry["shards"]}
        if rank not in shapes:
            raise Error(f"this process has '{name}' on the ranks {list(shapes)}, not {rank}")
        value = self._allocate(entry, shapes[rank])
        _check(_api().swProgramGetShard(self._handle, name.encode(), rank, _view(value)))
        return value

    def describe(self, name: str) -> dict[str, Any]:
        if name not in self.tensors:
            hint = suggest_spelling(name, self.tensors)
            raise Error(f"the step has no parameter, buffer or state named '{name}'{hint}")
        return self.tensors[name]

    def uninitialized(self) -> set[str]:
        """The parameters and buffers that have been given no values yet."""
        weights = (e for e in self._describe_all() if e["role"] in ("parameter", "buffer"))
        return {entry["name"] for entry in weights if not entry["initialized"]}

    def load_weights(self, path: Path) -> None:
        _check(_api().swProgramLoadWeights(self._handle, c_string(path)))

    def save_weights(self, path: Path) -> None:
        _check(_api().swProgramSaveWeights(self._handle, c_string(path)))

    def save_checkpoint(self, folder: Path, extra: str) -> None:
        _check(_api().swProgramSaveCheckpoint(self._handle, c_string(folder), extra.encode()))

    def load_checkpoint(self, folder: Path) -> bytes:
        extra = c_char_p()
        _check(_api().swProgramLoadCheckpoint(self._handle, c_string(folder), ctypes.byref(extra)))
        return ctypes.string_at(extra)

    def _describe_all(self) -> list[dict[str, Any]]:
        return list(json.loads(_api().swProgramDescribe(self._handle))["tensors"])

    @staticmethod
    def _allocate(entry: Mapping[str, Any], shape: Sequence[int]) -> torch.Tensor:
        # PyTorch parses separate sizes and a device object fastest.
        sizes: Sequence[Any] = shape or [()]
        return torch.empty(*sizes, dtype=DTYPES[entry["type"]], device=_CPU)
