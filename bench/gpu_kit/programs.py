"""Loads the kit's bundles."""

import ctypes
import json
import os
from pathlib import Path

import torch
from workloads import SIZES

from shardwright.native.runtime import LoadedProgram

KIT = Path(__file__).resolve().parent
sizes = SIZES[json.loads((KIT / "kit.json").read_text())["sizes"]]

# The exit status of a check that ran to its end and failed.
WRONG_VALUES = 3

# Where PyTorch computes what the back end is compared with.
torch_device = "cuda" if torch.cuda.is_available() else "cpu"


def count_gpus() -> int:
    """Asks the driver that the runtime would load."""
    folders = os.environ.get("SHARDWRIGHT_CUDA_LIBRARY_PATH", "").split(":")
    found = [path for folder in folders if (path := Path(folder, "libcuda.so.1")).exists()]
    try:
        driver = ctypes.CDLL(str(found[0]) if found else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def load(name: str, weights=None, ranks: int = 1, **options) -> LoadedProgram:
    """With too few GPUs, ranks share them."""
    gpus = count_gpus()
    devices = [rank % gpus for rank in range(ranks)]
    program = LoadedProgram(
        KIT / "bundles" / name, {"devices": devices, "timeout": 30} | options, None
    )
    for key, value in (weights or {}).items():
        program.write(key, value)
    return program


def call(program: LoadedProgram, *inputs: torch.Tensor) -> list[torch.Tensor]:
    results = program.run(dict(zip(program.inputs, inputs, strict=True)), local=False)
    return list(results.values())
