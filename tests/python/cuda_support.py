"""Runs tests against the simulated CUDA, or finds a real one."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SIMULATOR = ROOT / ".out/bin/tests/simulated_cuda/lib"


def simulated(**variables):
    """An environment for a new process: a process loads its CUDA libraries only once."""
    assert SIMULATOR.exists(), "run './dev bazel build //tests/simulated_cuda'"
    # Filling fresh memory would hide reads of it from the simulator.
    environment = {key: value for key, value in os.environ.items() if key != "SHARDWRIGHT_POISON"}
    return environment | {"SHARDWRIGHT_CUDA_LIBRARY_PATH": str(SIMULATOR)} | variables


def require_gpus(needed):
    """Simulated ones count in a process that runs on the simulator."""
    count = ctypes.c_int()
    folder = os.environ.get("SHARDWRIGHT_CUDA_LIBRARY_PATH", "")
    try:
        driver = ctypes.CDLL(os.path.join(folder, "libcuda.so.1"))
    except OSError:
        pytest.skip("there is no NVIDIA driver")
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or count.value < needed:
        pytest.skip(f"this needs {needed} GPU(s), and the machine has {count.value}")


def run(*command, env=None):
    """Gives the output of a command that must succeed."""
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
