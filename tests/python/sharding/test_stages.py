"""Layers on pipeline stages compute what PyTorch and one device do."""

import copy
import functools
import json
from collections import Counter

import pytest
import safetensors.torch
import torch
from staged_jobs import (
    MODELS,
    PLANS,
    STEPS,
    assert_same_figures,
    batch,
    compile_job,
    on_one_device,
    train,
)
from support import (
    MPIRUN,
    Function,
    assert_close,
    assert_gradients_match,
    assert_replicas_identical,
    gpt2_plan,
    tiny_gpt2,
    token_batch,
)
from torch import nn
from training_job import run

import shardwright as sw


@functools.cache
def on_threads(name):
    step = compile_job(name, **PLANS[name])
    return step, train(name, step)


@pytest.mark.parametrize("name", PLANS)
def test_dropout_and_layer_drop_give_the_one_device_losses(name):
    (step, figures), (alone, expected) = on_threads(name), on_one_device(name)
    assert_same_figures(figures, expected)
    assert_close(step.state_dict(), alone.state_dict(), 1e-3)
    assert_replicas_identical(step, step.state_dict())


@pytest.mark.parametrize("name", PLANS)
def test_processes_train_and_resume_to_the_one_device_losses(name, tmp_path):
    step = on_threads(name)[0]
    step.save(tmp_path / "bundle")
    weights = {key: x.clone() for key, x in MODELS[name][0]().state_dict().items()}
    safetensors.torch.save_file(weights, tmp_path / "weights")
    safetensors.torch.save_file(batch(name, 0), tmp_path / "inputs")
    command = [*MPIRUN, "-n", str(len(step.layout("input_ids").shards)), "spmd-run"]
    command += [tmp_path / "bundle", "--resume"]
    for option in ("weights", "inputs", "log", "checkpoint", "save-weights"):
        command += [f"--{option}", tmp_path / option]
    for steps in (2, STEPS):
        result = run([*command, "--steps", str(steps)])
        assert result.returncode == 0, result.stderr

    losses = [json.loads(line)["loss"] for line in (tmp_path / "log").read_text().splitlines()]
    assert_same_figures(torch.tensor(losses), on_one_device(name)[1][:, 0])
    saved = safetensors.torch.load_file(tmp_path / "save-weights")
    assert_close({key: saved[key] for key in weights}, step.state_dict())


def test_checkpoints_move_between_stages_and_other_meshes(tmp_path):
    alone, expected = on_one_device("gpt2")
    first = compile_job("gpt2", **gpt2_plan({"data": 2, "stage": 3}, stages="stage", fsdp="data"))
    before = train("gpt2", first, 2)
    first.save_checkpoint(tmp_path)
    second = compile_job("gpt2", **PLANS["gpt2"])
    second.load_checkpoint(tmp_path)
    assert_same_figures(torch.cat([before, train("gpt2", second, STEPS - 2)]), expected)
    assert_close(second.state_dict(), alone.state_dict(), 1e-3)


def test_a_bad_token_or_label_changes_no_stage():
    step = on_threads("gpt2")[0]
    before = step.state_dict()
    for key in ("input_ids", "labels"):
        spoiled = token_batch()
        spoiled[key][-1, -1] = 5000
        with pytest.raises(sw.Error, match="out of range"):
            step(**spoiled)
    assert_close(step.state_dict(), before, 0)


def test_each_stage_holds_its_own_layers_and_the_shared_weight():
    step = on_threads("bart")[0]

    def ranks(name):
        return [shard.rank for shard in step.layout(name).shards]

    for name in step.state_dict():
        shared = name.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight"))
        assert ranks(name) == ([0, 1] if shared else [0] if ".encoder." in name else [1]), name
    assert len(ranks("optimizer.exp_avg.model.shared.weight")) == 1
    with pytest.raises(sw.Error, match=r"on the ranks \[0\], not 1"):
        step.read_shard("model.encoder.layers.0.fc1.weight", 1)


def test_only_activations_cross_stages_for_each_microbatch():
    report = on_threads("bart")[0].report()
    sends = Counter(
        (entry["stage"], entry["count"], entry["elements"])
        for entry in report["collectives"]
        if entry["kind"] == "send" and entry["elements"] > 1
    )
    encoded, table = 4 * 11 * 32, 1001 * 32
    assert sends == {(0, 4, encoded): 1, (1, 4, encoded): 1, (1, 1, table): 1, (0, 1, table): 1}


def test_gradients_that_are_summed_in_f32_stay_on_their_stage():
    with torch.device("meta"):
        model = Function(lambda m, x: m.layers(x).square().mean())
        model.layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(4)))
        x = torch.empty(8, 64)
    plan = {"mesh": {"stage": 2}, "stages": "stage", "microbatches": 2, "precision": "bf16"}
    report = sw.compile(model, (x,), optimizer=torch.optim.SGD(model.parameters()), **plan).report()
    assert max(c["elements"] for c in report["collectives"] if c["kind"] == "send") == 4 * 64


def test_fully_sharded_stages_send_what_the_report_says(tmp_path):
    log = tmp_path / "log"
    plan = gpt2_plan({"stage": 3, "data": 2}, stages="stage", fsdp="data", microbatches=4)
    runtime = {"collective_log": str(log)}
    step = assert_gradients_match(tiny_gpt2(layers=4), (), token_batch(), runtime=runtime, **plan)
    step.close()
    calls, report = [json.loads(line) for line in log.read_text().splitlines()], step.report()
    for rank in range(6):
        own = [c for c in calls if c["rank"] == rank and c["axes"] != ["all ranks"]]
        entries = [entry for entry in report["collectives"] if entry["stage"] == rank // 2]
        reported = Counter()
        for entry in entries:
            reported[entry["kind"], entry["elements"], entry.get("peer", -1)] += entry["count"]
        assert reported == Counter(
            (c["kind"], c["input_count"], c.get("peer", -2) // 2) for c in own
        )
        sent = sum(c["input_count"] * c["element_bytes"] for c in own if c["kind"] == "send")
        assert sent == sum(e["bytes_sent"] for e in entries if e["kind"] in ("send", "recv"))
        total = report["stages"][rank // 2]["bytes_sent_per_device"]
        assert total == sum(entry["bytes_sent"] for entry in entries)


def test_evaluation_follows_the_stages_of_its_state():
    model, ids = tiny_gpt2(), token_batch(length=5)["input_ids"]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    plan = {"mesh": {"stage": 2}, "stages": "stage", "microbatches": 2}
    step = sw.compile(model, (), token_batch(), optimizer=optimizer, **plan)
    evaluate = sw.compile(model.eval(), (ids,), state=step, microbatches=3)
    step(**token_batch())
    assert_close(evaluate(ids).logits, model(ids).logits)


class Skips(nn.Module):
    """The last layer takes the first one's result, and its weight."""

    def __init__(self, layers=4, width=8):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        self.layers[-1].weight = self.layers[0].weight

    def forward(self, x):
        x = first = torch.tanh(self.layers[0](x))
        for layer in self.layers[1:-1]:
            x = torch.tanh(layer(x))
        return self.layers[-1](x * first).square().mean()


def by_layer(count):
    layers = {f"layers.{i}": i for i in range(count)}
    return {"mesh": {"stage": count}, "stages": {"axis": "stage", "layers": layers}}


@pytest.mark.parametrize("microbatches", [1, 2, 7])
def test_values_skip_stages(microbatches):
    assert_gradients_match(Skips(), (torch.randn(11, 8),), microbatches=microbatches, **by_layer(4))


def test_frozen_stages_wait_for_no_gradient():
    model = Skips()
    model.layers[:2].requires_grad_(False)
    step = assert_gradients_match(model, (torch.randn(11, 8),), microbatches=5, **by_layer(4))
    assert [stage["live_microbatches"] for stage in step.report()["stages"]] == [1, 1, 2, 1]


def test_an_overflow_on_one_stage_skips_the_step_on_all():
    model, x = Skips(), torch.randn(11, 8)
    with torch.no_grad():
        model.layers[-1].bias += 100

    def history(**plan):
        own = copy.deepcopy(model)
        optimizer = torch.optim.SGD(own.parameters(), lr=0.01)
        step = sw.compile(own, (x,), optimizer=optimizer, precision={"compute": "f16"}, **plan)
        scales = []
        for _ in range(8):
            step(x)
            scales.append(step.metrics["loss_scale"])
        return scales, step.state_dict()

    scales, weights = history(microbatches=3, **by_layer(4))
    expected_scales, expected = history(microbatches=3)
    assert scales == expected_scales
    assert scales[0] > scales[-2] == scales[-1]
    assert_close(weights, expected, 1e-3)


def deep_report(stages, microbatches):
    """Of 16 equal layers, on microbatches of 256 rows."""
    with torch.device("meta"):
        model, x = Skips(layers=16, width=64), torch.empty(256 * microbatches, 64)
    plan = {"mesh": {"stage": stages}, "stages": "stage", "microbatches": microbatches}
    return sw.compile(model, (x,), grad=True, **plan).report()


@pytest.mark.parametrize(("p", "m"), [(2, 8), (4, 3), (8, 32)])
def test_idle_share_and_live_microbatches(p, m):
    with torch.device("meta"):
        model = tiny_gpt2(layers=2 * p, vocabulary=8)
        ids = torch.zeros(m, 11, dtype=torch.long)
    plan = {"mesh": {"stage": p}, "stages": "stage", "microbatches": m}
    report = sw.compile(model, (ids,), {"labels": ids.clone()}, grad=True, **plan).report()
    assert report["idle_share"] == pytest.approx((p - 1) / (m + p - 1), rel=0.05)
    live = [stage["live_microbatches"] for stage in report["stages"]]
    assert live == [min(p - stage, m) for stage in range(p)]


def test_memory_follows_the_live_microbatches_and_not_all():
    def arenas(microbatches):
        return [
            stage["temporary_bytes_per_device"] for stage in deep_report(4, microbatches)["stages"]
        ]

    few, enough, many = arenas(2), arenas(4), arenas(64)
    assert enough == many
    assert few[0] < many[0] > many[2]


def test_recomputed_layers_on_stages_give_pytorchs_gradients():
    plan = gpt2_plan({"stage": 2, "data": 2}, fsdp="data", stages="stage", microbatches=3)
    assert_gradients_match(tiny_gpt2(), (), token_batch(), recompute=True, **plan)
