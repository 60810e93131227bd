"""The GPU kit, rehearsed on one simulated GPU and without the checkout."""

import os
import re
import subprocess
import sys
import tarfile

import pytest
from cuda_support import ROOT, SIMULATOR, run

pytestmark = pytest.mark.skipif(
    "asan" in os.getenv("LD_PRELOAD", ""), reason="the kit would be too large"
)

BARE = {
    "PATH": os.defpath,
    "HOME": os.path.expanduser("~"),
    "CUDA_VISIBLE_DEVICES": "",
    "SHARDWRIGHT_PROGRAM_CACHE": "off",
    "SHARDWRIGHT_CUDA_LIBRARY_PATH": str(SIMULATOR),
    "SIMULATED_CUDA_DEVICES": "1",
}


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit") / "kit"
    run(sys.executable, ROOT / "bench/gpu_kit/make.py", folder)
    return folder


@pytest.fixture(scope="module")
def scripts(kit):
    with tarfile.open(kit / "contents.tar.xz") as archive:
        archive.extractall(kit.parent / "unpacked", filter="data")
    return kit.parent / "unpacked/bench/gpu_kit"


def test_it_is_small_and_its_parts_pass(kit):
    assert sum(path.stat().st_size for path in kit.iterdir()) <= 55 * 2**20
    parts = ["values", "random", "models", "processes", "bandwidth", "attention", "experts", "step"]
    output = run(sys.executable, kit / "run.py", "--tiny", "--only", *parts, env=BARE)
    assert re.findall(r"^(\w+) +\d+ s  passed", output, re.MULTILINE) == parts
    assert output.count("stage=2 x data=2 against the CPU back end") == 1 + 4
    assert re.search(r"forward and backward .* \d+\.\d\dx", output)


def test_the_models_tests_run_on_cuda(scripts, tmp_path):
    (tmp_path / "libcublasLt.so.13").touch()
    environment = BARE | {"SHARDWRIGHT_CUDA_LIBRARY_PATH": f"{tmp_path}:{SIMULATOR}"}
    command = [sys.executable, scripts / "parts.py", "--tiny", "--only", "gpt2"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and done.stdout.endswith("FAILED\n")
    assert "cuBLASLt could not be loaded" in done.stdout


@pytest.mark.parametrize(
    ("status", "has_nccl", "outcome"),
    [(1, True, "FAILED"), (1, False, "inconclusive"), (13, False, "WRONG VALUES")],
)
def test_a_failure_on_one_gpu_is_inconclusive_only_if_nccl_fails_alone(
    scripts, tmp_path, status, has_nccl, outcome
):
    if not has_nccl:
        (tmp_path / "libnccl.so.2").touch()
    environment = BARE | {"SHARDWRIGHT_CUDA_LIBRARY_PATH": f"{tmp_path}:{SIMULATOR}"}
    code = f"import parts; print(parts.one_process_per_rank(['sh', '-c', 'exit {status}']))"
    printed = run(sys.executable, "-c", code, env=environment | {"PYTHONPATH": str(scripts)})
    assert printed.startswith(outcome)
