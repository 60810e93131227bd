"""The GPUs at hand, and what the kit's scripts and their caller agree on."""

import ctypes
import functools
import os
from pathlib import Path

# The exit statuses of scripts that ran to their end.
WRONG_VALUES, MISSED_A_TARGET = 13, 14

# The variable that names one of workloads.SIZES.
SIZES_VARIABLE = "GPU_KIT_SIZES"


def named_library_folders() -> list[str]:
    return list(filter(None, os.environ.get("SHARDWRIGHT_CUDA_LIBRARY_PATH", "").split(":")))


@functools.cache
def count_gpus() -> int:
    """Asks the driver that the runtime would load."""
    named = [Path(folder, "libcuda.so.1") for folder in named_library_folders()]
    try:
        driver = ctypes.CDLL(next((str(path) for path in named if path.exists()), "libcuda.so.1"))
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def choose_architectures() -> list[str]:
    """With Hopper's own instructions, if the GPUs have them."""
    # The kit's caller has no need of the package, nor of PyTorch.
    from shardwright.native.gpus import architectures_at_hand

    at_hand = architectures_at_hand()
    return ["sm_90a"] if set(at_hand) == {"sm_90"} else at_hand


def on_gpus(ranks: int = 1, **runtime: object) -> dict[str, object]:
    """Keywords of sw.compile. With too few GPUs, ranks share them."""
    devices = [rank % count_gpus() for rank in range(ranks)]
    runtime = {"devices": devices, "timeout": 90} | runtime
    return {"target": "cuda", "architectures": choose_architectures(), "runtime": runtime}
