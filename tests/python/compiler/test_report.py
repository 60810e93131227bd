"""The report against what the communicator is really asked to do."""

import json
import linecache
import math
from collections import Counter
from fractions import Fraction

import pytest
import torch
from support import TRAINING_PLANS, Function, gpt2_plan, tiny_gpt2, token_batch
from torch.utils.flop_counter import FlopCounterMode

import shardwright as sw

# Ranks tell each other of a bad token in one word, which is the runtime's and not the program's.
STATUS_EXCHANGE = "the comparison of the ranks' checks"


def ring_bytes(call):
    n = len(call["group"])
    given, taken = (call[key] * call["element_bytes"] for key in ("input_count", "output_count"))
    return {
        "all_reduce": Fraction(2 * (n - 1), n) * given,
        "all_gather": Fraction(n - 1, n) * taken,
        "reduce_scatter": Fraction(n - 1, n) * given,
        "all_to_all": Fraction(n - 1, n) * given,
        "permute": given,
    }[call["kind"]]


def assert_report_is_true(tmp_path, model, args, kwargs, **plan):
    """Runs one step, and returns the kinds of collective that it used."""
    log = tmp_path / "collectives.jsonl"
    step = sw.compile(model, args, kwargs, runtime={"collective_log": str(log)}, **plan)
    report = step.report()
    step(*args, **kwargs)
    step.close()
    logged = [json.loads(line) for line in log.read_text().splitlines()]

    reported = Counter()
    for entry in report["collectives"]:
        # To the runtime, a shift is one more permute.
        kind = "permute" if entry["kind"] == "shift" else entry["kind"]
        key = kind, frozenset(entry["axes"]), entry["group_size"], entry["elements"]
        reported[key] += entry["count"]
    total = report["bytes_sent_per_device"]
    assert total == sum(entry["bytes_sent"] for entry in report["collectives"])

    for rank in range(math.prod(plan["mesh"].values())):
        calls = [c for c in logged if c["rank"] == rank and c["location"] != STATUS_EXCHANGE]
        assert reported == Counter(
            (c["kind"], frozenset(c["axes"]), len(c["group"]), c["input_count"]) for c in calls
        )
        assert total == sum(math.ceil(ring_bytes(call)) for call in calls)
    return {kind for kind, *_ in reported}


@pytest.mark.parametrize(
    "plan",
    [
        TRAINING_PLANS["fsdp x sequence x tensor"],
        gpt2_plan({"data": 3}, fsdp="data", microbatches=2, bucket_bytes=0),
        gpt2_plan({"data": 2, "model": 2}, precision={"compute": "bf16", "reduce": "bf16"}),
    ],
    ids=["fsdp x sequence x tensor", "microbatches", "bf16"],
)
def test_a_training_step_sends_what_the_report_says(tmp_path, plan):
    model = tiny_gpt2(layers=1)
    optimizer = torch.optim.AdamW(model.parameters())
    kinds = assert_report_is_true(
        tmp_path, model, (), token_batch(), optimizer=optimizer, clip_norm=1.0, **plan
    )
    assert "all_reduce" in kinds
    assert ("reduce_scatter" in kinds) == ("fsdp" in plan)


@pytest.mark.parametrize(
    ("kind", "shape", "source", "target"),
    [
        ("all_gather", (7, 5), [["x", "y"], None], [None, None]),
        ("all_to_all", (7, 5), ["y", None], [None, "y"]),
        ("permute", (12, 5), [["x", "y"], None], [["y", "x"], None]),
    ],
)
def test_a_reshard_sends_what_the_report_says(tmp_path, kind, shape, source, target):
    model = Function(lambda _, x: x.tanh())
    shard = {"inputs*": source, "result*": target}
    kinds = assert_report_is_true(
        tmp_path, model, (torch.randn(shape),), {}, mesh={"x": 2, "y": 3}, shard=shard
    )
    assert kinds == {kind}


def test_flops_are_pytorchs_count_divided_among_the_devices():
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, 8))
    x = torch.randn(6, 8)
    with FlopCounterMode(display=False) as counter:
        model(x)
    shard = {"input": ["data", None], "0.weight": ["model", None]}
    step = sw.compile(model, (x,), mesh={"data": 2, "model": 4}, shard=shard)
    assert 8 * step.report()["flops_per_device"] == counter.get_total_flops()


def test_a_collective_names_its_source_its_cause_and_both_shardings():
    ids = token_batch()["input_ids"]
    plan = gpt2_plan({"model": 4}, [None, None])
    step = sw.compile(tiny_gpt2().eval(), (ids,), **plan)
    [entry] = [c for c in step.report()["collectives"] if c["module"].endswith("h.1.mlp.c_proj")]
    assert entry["layer"] == "transformer.h.1"
    file, line = entry["location"].rsplit(":", 1)
    assert "addmm" in linecache.getline(file, int(line)) or "c_proj" in linecache.getline(
        file, int(line)
    )
    assert entry["cause"]
    assert 'sum{"model"}' in entry["from"]
    assert "model" not in entry["to"]

    with pytest.raises(sw.Error, match=r"(?s)forbids all_reduce.*\.py:\d+: note: this all_reduce"):
        sw.compile(tiny_gpt2().eval(), (ids,), forbid=["all_reduce"], **plan)
