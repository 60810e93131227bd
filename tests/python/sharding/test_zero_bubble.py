"""Deferring the weights' gradients changes no value, and saves time within its memory."""

import copy
import os

import pytest
import torch
import transformers
from staged_jobs import assert_same_figures, train
from staged_mixture import assert_staged_mixture_trains
from support import (
    Function,
    assert_close,
    assert_gradients_match,
    gpt2_plan,
    on_meta,
    tiny_gpt2,
    token_batch,
)
from zero_bubble import STAGES, Stack, assert_random_graph_trains, count_deferred

import shardwright as sw


def staged(stages, microbatches):
    return {"mesh": {"stage": stages}, "stages": STAGES, "microbatches": microbatches}


@pytest.mark.parametrize(("rows", "microbatches"), [(3, 2), (3, 3), (8, 7)])
def test_few_and_uneven_microbatches_give_pytorchs_gradients(rows, microbatches):
    x = torch.randn(rows, 128)
    step = assert_gradients_match(Stack(8, 128), (x,), **staged(4, microbatches))
    assert count_deferred(step) == [0, *(min(n, microbatches) for n in (2, 3, 4))]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ZERO_BUBBLE_CASES", "4"))))
def test_random_graphs_give_pytorchs_gradients(seed):
    assert_random_graph_trains(seed)


SPLIT_BLOCKS = {"transformer.h.[0-3]": [None, "model", None]}
SPLITS = {
    "data x tensor": ({"data": 2, "model": 2}, ["data", None], {}, {}),
    "sequence": ({"model": 2}, [None, None], SPLIT_BLOCKS, {}),
    "context with fsdp": ({"data": 2}, [None, "data"], {}, {"fsdp": "data"}),
    "fsdp": ({"data": 2}, ["data", None], {}, {"fsdp": "data"}),
    "gathered once": ({"data": 2}, ["data", None], {}, {"fsdp": "data", "regather": False}),
    "recomputed": ({"data": 2}, ["data", None], {}, {"fsdp": "data", "recompute": True}),
}


@pytest.mark.parametrize("name", SPLITS)
def test_it_composes_with_other_parallelism(name):
    mesh, ids, shard, keys = SPLITS[name]
    plan = gpt2_plan({"stage": 3, **mesh}, ids, stages=STAGES, microbatches=5, **keys)
    plan["shard"] |= shard
    step = assert_gradients_match(tiny_gpt2(layers=4), (), token_batch(), **plan)
    assert count_deferred(step)[1]


def test_each_microbatch_keeps_its_routing():
    assert count_deferred(assert_staged_mixture_trains(stages=STAGES))[1]


def test_dropout_layer_drop_and_a_sharded_optimizer_give_the_one_device_losses():
    def run(**plan):
        model = tiny_gpt2(dropout=0.1, layers=3).train()
        model.transformer.h[1] = sw.LayerDrop([model.transformer.h[1]], p=0.4)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)
        keys = {"optimizer": optimizer, "clip_norm": 1.0, "seed": 7}
        step = sw.compile(model, (), token_batch(), **keys, **plan)
        return step, train("gpt2", step)

    layers = {"*.w*e": 0, "*.h.0": 0, "*.h.[1-2]": 1, "*.ln_f": 1, "lm_head": 1}
    stages = STAGES | {"layers": layers}
    plan = gpt2_plan({"stage": 2, "data": 2}, stages=stages, microbatches=4)
    step, figures = run(shard_optimizer="data", **plan)
    alone, expected = run()
    assert count_deferred(step)[1]
    assert_same_figures(figures, expected)
    assert_close(step.state_dict(), alone.state_dict(), 1e-3)


@pytest.mark.parametrize(
    "keys", [{"precision": {"compute": "f16"}}, {"clip_norm": 0.01}], ids=["scaled", "clipped"]
)
def test_a_tied_weight_and_a_skipping_value_train_as_on_one_device(keys):
    def forward(m, x):
        first = m.layers[0](x)
        return m.layers[3](m.layers[2](m.dropout(m.layers[1](first))) * first).square().mean()

    model, x = Function(forward), torch.randn(9, 128)
    model.layers, model.dropout = Stack(4, 128).layers, torch.nn.Dropout(0.2)
    model.layers[3][0].weight = model.layers[0][0].weight

    def run(**plan):
        own = copy.deepcopy(model)
        optimizer = torch.optim.SGD(own.parameters(), lr=0.1, momentum=0.9)
        step = sw.compile(own, (x,), optimizer=optimizer, seed=1, **keys, **plan)
        return step, torch.stack([step(x) for _ in range(4)])

    (step, losses), (alone, expected) = run(**staged(4, 5)), run(microbatches=5)
    assert count_deferred(step) == [0, 2, 3, 4]
    assert_close(losses, expected)
    assert_close(step.state_dict(), alone.state_dict())


def test_the_lag_counts_only_stages_that_wait_for_a_gradient():
    model = Stack(4, 128)
    model.layers[0].requires_grad_(False)
    layers = {f"layers.{i}": i for i in range(4)}
    plan = staged(4, 5) | {"stages": STAGES | {"layers": layers}}
    assert count_deferred(assert_gradients_match(model, (torch.randn(9, 128),), **plan)) == [
        0,
        0,
        2,
        3,
    ]


def test_inference_and_a_whole_batch_defer_nothing():
    model, x = Stack(4, 8), torch.randn(9, 8)
    assert count_deferred(assert_gradients_match(model, (x,), **staged(2, 1))) == [0, 0]
    step = sw.compile(model, (x,), **staged(2, 3))
    assert_close(step(x), model(x).detach())
    assert count_deferred(step) == [0, 0]


def test_a_step_that_follows_anothers_stages_keeps_its_own_schedule():
    model, x = Stack(4, 64), torch.randn(8, 64)
    first = sw.compile(model, (x,), **staged(2, 4) | {"stages": "stage"})
    second = sw.compile(model, (x,), grad=True, state=first, stages=STAGES, microbatches=4)
    assert count_deferred(second) == [0, 2]


def report_both(model, args, kwargs, stages, microbatches, **keys):
    plan = {"mesh": {"stage": stages}, "microbatches": microbatches, "grad": True, **keys}
    return [
        sw.compile(model, args, kwargs, stages=STAGES | {"schedule": name}, **plan).report()
        for name in ("1f1b", "zero_bubble")
    ]


@pytest.mark.parametrize(("p", "m"), [(2, 4), (4, 8), (8, 32)])
def test_equal_passes_idle_half_as_much_in_a_tenth_more_memory(p, m):
    x = torch.empty(256 * m, 64, device="meta")
    old, new = report_both(on_meta(Stack, 2 * p, 64, expansion=4), (x,), {}, p, m)
    assert new["idle_share"] <= old["idle_share"] / 2
    assert new["total_bytes_per_device"] <= 1.1 * old["total_bytes_per_device"]
    assert new["launches_per_step"] == old["launches_per_step"]
    for before, after in zip(old["stages"], new["stages"], strict=True):
        work = [sum(w["end"] - w["begin"] for w in each["schedule"]) for each in (before, after)]
        assert work[0] == work[1]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_less_is_deferred_where_all_would_not_fit(target):
    x = torch.empty(256 * 8, 64, device="meta")
    old, new = report_both(on_meta(Stack, 16, 64), (x,), {}, 4, 8, target=target)
    assert 0 < new["stages"][-1]["deferred_microbatches"] < 4
    assert new["idle_share"] < old["idle_share"]
    assert new["total_bytes_per_device"] <= 1.1 * old["total_bytes_per_device"]


@pytest.mark.parametrize("recompute", [False, True])
def test_a_transformer_in_bf16_stays_within_its_memory(recompute):
    config = transformers.LlamaConfig(
        vocab_size=8,
        hidden_size=256,
        intermediate_size=896,
        num_hidden_layers=4,
        num_attention_heads=2,
    )
    ids = torch.empty(8, 256, dtype=torch.long, device="meta")
    model = on_meta(transformers.LlamaForCausalLM, config)
    keys = {"precision": {"compute": "bf16"}, "recompute": recompute, "target": "cuda"}
    old, new = report_both(model, (ids,), {"labels": ids}, 4, 8, **keys)
    assert new["total_bytes_per_device"] <= 1.1 * old["total_bytes_per_device"]
    assert new["idle_share"] < (1 if recompute else 0.5) * old["idle_share"]
