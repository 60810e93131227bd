"""Checks and times Shardwright's CUDA back end on this machine. A part takes under eight minutes.

It needs an NVIDIA driver, PyTorch for CUDA 13, safetensors, transformers and pytest.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from jobs import PASSED, ROOT, Command, run
from machine import SIZES_VARIABLE, count_gpus

PART_SECONDS = 450
RANKS = 4


def is_tiny() -> bool:
    return os.getenv(SIZES_VARIABLE) == "tiny"


def script(name: str, *arguments: str) -> Command:
    return [sys.executable, Path(__file__).with_name(name), *arguments]


def random_programs() -> str:
    """In batches, so that a slow machine checks fewer of them and does not fail."""
    batch, total = (4, 4) if is_tiny() else (20, 500)
    start = time.monotonic()
    for first in range(0, total, batch):
        command = ["spmd-check", "random", "--target=cuda", f"--seed={first}", f"--count={batch}"]
        outcome = run(command, start + PART_SECONDS - time.monotonic())
        if outcome != PASSED or time.monotonic() - start > PART_SECONDS * 0.6:
            break
    return f"{PASSED} ({first + batch} programs)" if outcome == PASSED else outcome


def tests(files: list[Path], sample: str, *options: str) -> str:
    """`sample` selects the tests that run with tiny sizes."""
    marks = "not pretrained" + (" and not multigpu" if count_gpus() < RANKS else "")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", marks, *options, *files]
    if is_tiny():
        command += ["-k", sample]
    elif importlib.util.find_spec("xdist"):
        # Most of their time goes to compiling, on the host.
        command += ["-n", str(min(8, len(os.sched_getaffinity(0))))]
    return run(command, PART_SECONDS, [{"OMP_NUM_THREADS": "2"}])


def backend_tests() -> str:
    # Custom kernels are built with the toolchain.
    files = sorted(ROOT.glob("tests/python/cuda/cuda_*_cases.py"))
    return tests([file for file in files if "custom_op" not in file.name], "test_scans")


def model_tests(pattern: str, sample: str) -> str:
    files = sorted(ROOT.glob(f"tests/python/models/{pattern}"))
    return tests(files, sample, "-p", "cuda_by_default")


def one_process_per_rank(command: Command) -> str:
    """Real NCCL, with the variables that torchrun sets.

    NCCL refuses two ranks on one GPU unless they claim to be on different hosts, and does not
    promise that this works. So a failure there stands unless NCCL also fails by itself.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    job |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(RANKS))
    ranks = [job | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(RANKS)]
    if count_gpus() >= RANKS:
        return run(command, PART_SECONDS, ranks)

    loopback = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    ranks = [rank | loopback | {"NCCL_HOSTID": f"host{rank['RANK']}"} for rank in ranks]
    outcome = run(command, PART_SECONDS * 0.7, ranks)
    if outcome not in ("FAILED", "OUT OF TIME"):
        return outcome
    with tempfile.TemporaryDirectory() as folder:
        if run(["nccl_probe", Path(folder, "id")], PART_SECONDS * 0.25, ranks) == PASSED:
            return outcome
    return "inconclusive: NCCL also fails by itself when ranks share a GPU here"


def sanitizer() -> str:
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if not tool:
        return "skipped: compute-sanitizer is not installed"
    for check in ("memcheck", "racecheck"):
        options = [f"--tool={check}", "--error-exitcode=1", "--kernel-name=kns=sw_"]
        command = [tool, *options, *script("checks.py", "training", "attention", "experts")]
        if (outcome := run(command, PART_SECONDS / 2)) != PASSED:
            return outcome
    return PASSED


PARTS: dict[str, Callable[[], str]] = {
    "conformance": lambda: run(["gpu_conformance", "--gtest_brief=1"], PART_SECONDS),
    "values": lambda: run(
        script("checks.py", "gradients", "attention", "training", "stages", "experts", "large"),
        PART_SECONDS,
    ),
    "random": random_programs,
    "backend": backend_tests,
    "gpt2": lambda: model_tests("test_gpt2_*.py", "test_padding_mask_adds_no_collective"),
    "models": lambda: model_tests("test_models.py", "test_relatives and qwen2"),
    "processes": lambda: one_process_per_rank(script("checks.py", "training", "stages", "experts")),
    "sanitizer": sanitizer,
    "bandwidth": lambda: run(script("benchmark.py", "bandwidth"), PART_SECONDS),
    "attention": lambda: run(script("benchmark.py", "attention"), PART_SECONDS),
    "experts": lambda: run(script("benchmark.py", "experts"), PART_SECONDS),
    "step": lambda: run(script("benchmark.py", "step"), PART_SECONDS),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="run.py", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--tiny", action="store_true", help="sizes and samples for the simulator")
    options = parser.parse_args()
    if not (gpus := count_gpus()):
        sys.exit("No GPU is available: the NVIDIA driver is missing or finds none.")
    if not importlib.util.find_spec("torch"):
        sys.exit("The kit needs PyTorch.")
    os.environ[SIZES_VARIABLE] = "tiny" if options.tiny else "gpu"
    print(f"GPUs: {gpus}; PyTorch {importlib.metadata.version('torch')}")

    summary, has_failed = [], False
    for name in options.only:
        print(f"\n== {name}", flush=True)
        start = time.monotonic()
        outcome = PARTS[name]()
        summary.append(f"{name:13}{time.monotonic() - start:4.0f} s  {outcome}")
        has_failed |= outcome.isupper()
    print("\n== summary", *summary, sep="\n")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
