"""What whole models send."""

import json
import sys
from pathlib import Path

import pytest
import torch
from support import Function, assert_gradients_match

import shardwright as sw

sys.path.append(str(Path(__file__).parents[3] / "bench"))
from workload import Sizes, Strategy, compile_step, expert_bytes, gpt2_on_meta

SIZES = Sizes(layers=2)


@pytest.fixture(scope="module")
def all_flops():
    return compile_step(SIZES, Strategy()).report()["flops_per_device"]


@pytest.mark.parametrize(
    "strategy",
    [
        Strategy(data=8),
        Strategy(model=4),
        Strategy(8, fsdp="first", regather=False),
        Strategy(8, fsdp="width"),
        Strategy(2, 4, fsdp="first"),
        Strategy(2, 4, fsdp="width", regather=False),
    ],
    ids=str,
)
def test_gpt2_sends_no_more_than_the_experts_plan(strategy, all_flops):
    report = compile_step(SIZES, strategy).report()
    assert report["bytes_sent_per_device"] <= 1.005 * expert_bytes(SIZES, strategy)
    assert report["flops_per_device"] <= 1.05 * all_flops / (strategy.data * strategy.model)


def test_a_table_split_by_width_is_turned_and_the_logits_stay_apart():
    model, batch = gpt2_on_meta(SIZES)
    plan = Strategy(model=4).plan()
    plan["shard"]["*.wte.weight"] = [None, "model"]
    step = sw.compile(model, (), batch, grad=True, **plan)
    logits = 4 * SIZES.batch * SIZES.length * SIZES.vocabulary
    assert step.report()["bytes_sent_per_device"] < logits / 2
    assert "tile" not in json.dumps([[c["from"], c["to"]] for c in step.report()["collectives"]])
    assert "is sharded" in step.explain("transformer.h.1.mlp")


def test_sequence_parallelism_holds_no_whole_weight_across_microbatches():
    model, batch = gpt2_on_meta(Sizes(layers=2, batch=32, length=256))
    plan = Strategy(model=4).plan()
    plan["shard"]["transformer.h.[0-1]"] = [None, "model", None]
    report = sw.compile(model, (), batch, grad=True, microbatches=32, **plan).report()
    large = [c for c in report["collectives"] if c["layer"] and c["elements"] > 10_000]
    assert {c["count"] for c in large} == {32}


def test_a_split_layer_norm_exchanges_only_statistics():
    model = Function(lambda m, x: (m.norm(x * m.w) * x).sum(), w=torch.randn(64))
    model.norm = torch.nn.LayerNorm(64)
    plan = {"mesh": {"x": 3}, "shard": {"inputs*": [None, "x"]}, "bucket_bytes": 0}
    step = assert_gradients_match(model, (torch.randn(6, 64),), **plan)
    assert {c["elements"] for c in step.report()["collectives"]} <= {1, 6}


def test_a_dropped_layer_gathers_no_weights(tmp_path):
    def gathers(p):
        model = Function(lambda m, x: m.layers(x * m.w).square().mean(), w=torch.ones(8))
        model.layers = sw.LayerDrop([torch.nn.Linear(8, 8, bias=False)], p)
        x, log = torch.randn(70, 8), tmp_path / f"{p}.jsonl"
        plan = {"mesh": {"data": 2}, "shard": {"inputs*": ["data", None]}, "fsdp": "data"}
        step = sw.compile(model, (x,), grad=True, runtime={"collective_log": str(log)}, **plan)
        step(x)
        step.close()
        calls = map(json.loads, log.read_text().splitlines())
        return sum(c["kind"] == "all_gather" and c["output_count"] >= 64 for c in calls)

    assert gathers(1.0) == 0 < gathers(1e-9)
