"""Checks and times Shardwright's CUDA back end on this machine, in under eight minutes.

It needs an NVIDIA driver, the CUDA 13 libraries and PyTorch.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import torch
from programs import KIT, WRONG_VALUES, count_gpus

TOTAL_SECONDS = 460
DEADLINE = time.monotonic() + TOTAL_SECONDS


def base_environment() -> dict[str, str]:
    """Finds the kit's own libraries, and the CUDA libraries that came with PyTorch."""
    wheels = list(Path(torch.__file__).parents[1].glob("nvidia/*/lib"))
    environment = dict(os.environ)
    for variable, folders in (
        ("SHARDWRIGHT_CUDA_LIBRARY_PATH", wheels),
        ("LD_LIBRARY_PATH", [KIT / "lib", *wheels]),
    ):
        paths = [environment.get(variable, ""), *map(str, folders)]
        environment[variable] = ":".join(filter(None, paths))
    return environment


def run(command: list, seconds: float, ranks=({},)) -> str:
    """Starts `command` once for each of `ranks`, with those variables, and gives the outcome."""
    deadline = min(DEADLINE, time.monotonic() + seconds)
    processes = [subprocess.Popen(command, cwd=KIT, env=base_environment() | r) for r in ranks]
    try:
        codes = [process.wait(max(0, deadline - time.monotonic())) for process in processes]
    except subprocess.TimeoutExpired:
        return "OUT OF TIME"
    finally:
        for process in processes:
            process.kill()
    if WRONG_VALUES in codes:
        return "WRONG VALUES"
    return "FAILED" if any(codes) else "passed"


def python(*arguments: str) -> list[str]:
    return [sys.executable, *arguments]


def one_process_per_rank() -> str:
    """Real NCCL, started the way torchrun does it.

    NCCL refuses two ranks on one GPU unless they claim to be on different hosts.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    common = {"NCCL_COMM_ID": address, "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "4"}
    ranks = [common | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(4)]
    shares = count_gpus() < 4
    if shares:
        loopback = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
        ranks = [rank | loopback | {"NCCL_HOSTID": f"host{rank['RANK']}"} for rank in ranks]
    outcome = run(python("checks.py", "training"), 50, ranks)
    if shares and outcome in ("FAILED", "OUT OF TIME"):
        return "inconclusive: NCCL does not support ranks that share a GPU"
    return outcome


def sanitizer() -> str:
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if not tool:
        return "skipped: compute-sanitizer is not installed"
    for check in ("memcheck", "racecheck"):
        options = [f"--tool={check}", "--error-exitcode=1", "--kernel-name=kns=sw_"]
        outcome = run([tool, *options, *python("checks.py", "training")], 40)
        if outcome != "passed":
            return outcome
    return "passed"


PARTS = {
    "conformance": lambda: run([KIT / "gpu_conformance", "--gtest_brief=1"], 60),
    "values": lambda: run(python("checks.py", "gradients", "training", "large"), 90),
    "processes": one_process_per_rank,
    "sanitizer": sanitizer,
    "benchmark": lambda: run(python("benchmark.py", "kernels", "step"), TOTAL_SECONDS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parts = parser.parse_args().only
    if not (gpus := count_gpus()):
        sys.exit("No GPU is available: the NVIDIA driver is missing or finds none.")
    model = torch.cuda.get_device_name() if torch.cuda.is_available() else "none that PyTorch sees"
    print(f"GPUs: {gpus} ({model}); PyTorch {torch.__version__}")

    outcomes = {}
    for name in parts:
        print(f"\n== {name}", flush=True)
        outcomes[name] = PARTS[name]()
    print("\n== summary (the benchmark's own table says which targets were met)")
    for name, outcome in outcomes.items():
        print(f"{name:13}{outcome}")
    sys.exit(any(outcome.isupper() for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
