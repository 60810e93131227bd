"""Hugging Face's mixtures of experts import unmodified, and train with any parallelism."""

import copy
from collections import Counter

import pytest
import torch
import yaml
from generating import assert_generates_alike, prompts, twins
from hugging_face import (
    WIDTH,
    assert_same_gradients,
    assert_trains_like_pytorch,
    configured,
    padded_batch,
    tiny,
)
from support import BATCH, LENGTH, PLANS, assert_close, assert_drawn_alike, on_meta

import shardwright as sw

MIXTRAL = yaml.safe_load((PLANS / "mixtral_experts.yaml").read_text())
TWO_BY_TWO = MIXTRAL | {"mesh": {"data": 2, "model": 2}}
BALANCED = {"output_router_logits": True, "router_aux_loss_coef": 0.5}


def over(experts, tokens, mesh, **keys):
    shard = {"input_ids": tokens, "*.experts.gate_up_proj": [experts, None, None]}
    return {"mesh": mesh, "shard": shard, **keys}


# The batch is 13 x 11 tokens. Qwen has 6 experts and OLMoE 5.
CASES = {
    "mixtral": TWO_BY_TWO,
    "qwen2_moe": over("expert", ["data", None], {"data": 2, "expert": 2}, fsdp="data"),
    "qwen3_moe": over(
        ["data", "sequence"], ["data", "sequence"], {"data": 2, "sequence": 2}, microbatches=2
    ),
    "deepseek_v3": over(
        "data", ["data", None], {"stage": 2, "data": 2}, stages="stage", microbatches=3
    ),
    "gpt_oss": {
        "mesh": {"data": 2, "model": 2},
        "shard": {"input_ids": ["data", None], "*.gate_up_proj": ["data", None, "model"]},
    },
    "olmoe": over(
        "expert", [["data", "expert"], None], {"data": 2, "expert": 2}, fsdp="data", recompute=True
    ),
}


def count_by_kind(step, is_counted):
    found = (c for c in step.report()["collectives"] if is_counted(c))
    return Counter((c["kind"], *c["axes"]) for c in found)


@pytest.mark.parametrize("name", CASES)
def test_gradients_with_the_balancing_loss(name):
    model = tiny(name, "eager", experts_implementation="eager", **BALANCED)
    for buffer in (x for key, x in model.named_buffers() if key.endswith("correction_bias")):
        buffer.normal_(std=0.1)
    step = sw.compile(model, (), padded_batch(), grad=True, **CASES[name])
    for batch in (padded_batch(0), padded_batch(1)):
        assert_trains_like_pytorch(step, model, batch)

    # Routers and balancing losses leave the tokens where they are.
    def moves_tokens(c):
        is_routers = c["module"].endswith(("gate", "router")) or not c["module"]
        return is_routers and c["kind"] in ("all_gather", "all_to_all") and "weight" not in c["cause"]

    assert not count_by_kind(step, moves_tokens)


@pytest.mark.parametrize(
    ("name", "gate_up"), [("mixtral", ["data", "model", None]), ("gpt_oss", ["data", None, "model"])]
)
def test_nothing_is_sent_between_an_experts_products(name, gate_up):
    """The tensor axis adds up the layer's result, and the gradient of its input."""
    model = on_meta(configured, name, "eager", **BALANCED)
    shard = {"input_ids": ["data", None], "*.gate_up_proj": gate_up}
    plan = {"mesh": {"data": 4, "model": 2}, "shard": shard, "bucket_bytes": 0}
    step = sw.compile(model, (), padded_batch(), grad=True, **plan)
    tokens = -(-BATCH // 4) * LENGTH
    assert count_by_kind(step, lambda c: c["elements"] >= tokens * 10 and "grad" not in c["cause"]) == {
        ("ragged_all_to_all", "data"): 4,
        ("all_reduce", "model"): 2,
    }


def test_bf16_products_with_jitter():
    """All experts are chosen, so that no rounding can change the choice."""

    def run(**plan):
        return sw.compile(model, (), batch, grad=True, seed=1, **plan)(**batch)

    model, batch = tiny("mixtral", num_experts_per_tok=4, router_jitter_noise=0.3), padded_batch()
    (loss, gradients), narrow = run(), run(precision={"compute": "bf16"}, **TWO_BY_TWO)
    assert_close(narrow[0], loss, 1e-3)
    assert_close(narrow[1], gradients, 5e-2)
    assert not torch.equal(narrow[0], loss)


def test_parallelize_trains_and_generates():
    ours, theirs = twins(tiny("qwen3_moe", **BALANCED), **over("data", ["data", None], {"data": 3}))
    for model in (ours, theirs):
        model(**padded_batch()).loss.backward()
    assert_same_gradients(*({k: x.grad for k, x in m.named_parameters()} for m in (ours, theirs)))
    assert_generates_alike(ours, theirs, prompts(3, 5), tokens=4)


@pytest.mark.parametrize("name", ["mixtral", "deepseek_v3"])
def test_a_meta_module_loads_experts_that_were_saved_one_by_one(name, tmp_path):
    saved, batch = tiny(name), padded_batch()
    saved.save_pretrained(tmp_path)
    assert b".experts.3." in (tmp_path / "model.safetensors").read_bytes()
    plan = over("data", ["data", None], {"data": 3, "model": 2})
    plan["shard"]["*.experts.gate_up_proj"][1] = "model"
    step = sw.compile(on_meta(configured, name), (), batch, weights=tmp_path, **plan)
    assert_close(step.state_dict(), saved.state_dict(), tolerance=0)


def test_a_meta_module_starts_from_its_initializers():
    model, expected = on_meta(configured, "deepseek_v3"), configured("deepseek_v3").state_dict()
    state = sw.compile(model, (), padded_batch(), **over("data", ["data", None], {"data": 2}))
    for name, value in state.state_dict().items():
        assert_drawn_alike(value, expected[name], name)
