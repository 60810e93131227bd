"""The CUDA back end at work: on the simulator always, and on GPUs where there are any."""

import re
import subprocess
import sys
from pathlib import Path

import cuda_job
import pytest
from cuda_support import free_port, require_gpus, run, simulated

CASES = sorted(Path(__file__).parent.glob("cuda_*_cases.py"))
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *CASES]


def test_cases_on_the_simulator():
    run(*PYTEST, env=simulated())


def test_attention_on_a_simulated_hopper():
    """It has kernels of its own."""
    command = [*PYTEST, "-k", "cuda_attention_cases or fused_attention_skips or in_a_ring[3]"]
    run(*command, env=simulated(SIMULATED_CUDA_CAPABILITY="90", CUDA_CASES_ARCHITECTURE="sm_90a"))


@pytest.mark.gpu
def test_cases_on_a_gpu():
    require_gpus(1)
    run(*PYTEST, "-m", "not multigpu")


@pytest.mark.multigpu
def test_cases_on_several_gpus():
    require_gpus(4)
    run(*PYTEST, "-m", "multigpu")


def test_random_programs_on_the_simulator():
    output = run("spmd-check", "random", "--target=cuda", "--count=40", env=simulated())
    assert "40" in output


def test_processes_train_without_a_store_and_notice_a_lost_rank():
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port() - 1)}
    job |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(
            [sys.executable, cuda_job.__file__],
            env=simulated(RANK=rank, LOCAL_RANK=rank, **job),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in "01"
    ]
    staying, leaving = (rank.communicate(timeout=300)[0] for rank in ranks)
    assert "trained" in leaving
    assert re.search(r"(?s)trained.*rank 0 timed out after 15 s in all_gather", staying), staying


def test_a_job_under_torchrun_captures_alike_and_ends_nccl_in_order(tmp_path):
    journal = tmp_path / "journal"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = Path(cuda_job.__file__).with_name("cuda_graph_job.py")
    run(*torchrun, *address, job, tmp_path, env=simulated(SIMULATED_CUDA_JOURNAL=str(journal)))
    events = journal.read_text().splitlines()
    assert "cuGraphLaunch" in events
    # Each of two processes has joined once for each of two meshes.
    assert events.count("NCCL_GRAPH_REGISTER=0") == 4
    assert events.count("ncclCommFinalize") == events.count("ncclCommDestroy") == 4
    assert "ncclCommAbort" not in events


def test_processes_need_an_address_to_meet_at():
    job = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    command = [sys.executable, cuda_job.__file__]
    variables = simulated(MASTER_PORT="none", **job)
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert "the ranks cannot find each other: set MASTER_ADDR" in done.stderr
