"""The hardware `cpu`: how it is measured once, kept, and shared among ranks."""

import json
import os
import subprocess

import pytest
import torch
from support import Function

import shardwright as sw

SIDE = 64
PRODUCT = Function(lambda _, x: x @ x), (torch.zeros(SIDE, SIDE),)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("product")
    sw.export(*PRODUCT, folder / "model.mlir")
    (folder / "plan.yaml").write_text("hardware: cpu")
    return folder


def estimate_at_once(model, caches, processes=1):
    command = ["spmd-compile", "model.mlir", "--plan", "plan.yaml", "--report"]
    environment = os.environ | {"XDG_CACHE_HOME": str(caches)}
    reports = [model / f"{index}.json" for index in range(processes)]
    started = [
        subprocess.Popen([*command, report], cwd=model, env=environment, stderr=subprocess.PIPE)
        for report in reports
    ]
    for process in started:
        assert (process.communicate()[1], process.returncode) == (b"", 0)
    return [json.loads(report.read_text())["estimate"]["step_seconds"] for report in reports]


@pytest.fixture(scope="module")
def kept(model, tmp_path_factory):
    """The file of a measurement, for which three processes asked together."""
    caches = tmp_path_factory.mktemp("caches")
    assert len(set(estimate_at_once(model, caches, processes=3))) == 1
    (file,) = caches.glob("shardwright/hardware/*.json")
    return file


def set_core_flops(file, flops):
    rates = dict.fromkeys(["bf16_flops", "memory_bandwidth", "cache_bandwidth"], 1e20)
    rates["f32_flops"] = flops
    file.write_text(json.dumps({"cache_bytes": 1e6, "alone": rates, "together": rates}))


def test_a_damaged_measurement_is_taken_again(model, kept):
    kept.write_text('{"cache_bytes": 1e6, "alone": {')
    assert estimate_at_once(model, kept.parents[2])[0] > 0
    assert json.loads(kept.read_text())["together"]["f32_flops"] > 0


def test_a_cache_that_takes_nothing_is_no_error(model):
    assert estimate_at_once(model, model / "plan.yaml")[0] > 0


def test_ranks_share_the_cores_and_a_cached_program_follows_them(kept, monkeypatch):
    def count_cores(core_flops, **plan):
        set_core_flops(kept, core_flops)
        step = sw.compile(*PRODUCT, **{"hardware": "cpu", "auto": False} | plan)
        if not plan:
            step(*PRODUCT[1])
        return 2 * SIDE**3 / core_flops / step.report()["estimate"]["parts"]["products"]

    cores = len(os.sched_getaffinity(0))
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept.parents[2]))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert count_cores(1e6) == pytest.approx(cores)
    assert count_cores(2e6) == pytest.approx(cores)
    assert count_cores(2e6, mesh={"x": 4 * cores}) == pytest.approx(1 / 4)
    own_rate = {"preset": "cpu", "flops": {"f32": 1e7}}
    assert count_cores(2e6, hardware=own_rate) == pytest.approx(5)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_cores(2e6) == pytest.approx(1)
