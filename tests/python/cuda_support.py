"""Runs tests against the simulated CUDA, or finds a real one."""

import ctypes
import json
import os
import re
import socket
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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*command, env=None):
    """Gives the output of a command that must succeed."""
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fill_in(name, folder, **replacements):
    """Writes a program of the CPU back end's tests, with other sizes, and gives its path."""
    text = (ROOT / "tests/passes/codegen/cpu" / name).read_text()
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    return folder / name


def compile_bundle(model, folder, plan, *flags, env=None):
    (folder / "plan.json").write_text(json.dumps(plan))
    bundle = folder / "bundle"
    run(
        "spmd-compile",
        model,
        "--plan",
        folder / "plan.json",
        "--target=cuda",
        "-o",
        bundle,
        *flags,
        env=env,
    )
    return bundle


def assert_compiled_without_spills(bundle, architectures=("sm_80", "sm_90", "sm_100")):
    sources = sorted(bundle.glob("kernels/*.cu"))
    assert sources
    for source in sources:
        kernels = source.read_text().count("__global__")
        for architecture in architectures:
            assert source.with_suffix(f".{architecture}.cubin").read_bytes()[:4] == b"\x7fELF"
            resources = source.with_suffix(f".{architecture}.txt").read_text()
            pattern = r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
            assert re.findall(pattern, resources) == [("0", "0", "0")] * kernels, resources
            assert "Performance Loss" not in resources
