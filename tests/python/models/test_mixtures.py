"""Hugging Face's mixtures of experts import unmodified, and train with any parallelism."""

from collections import Counter

import peft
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
from safetensors.torch import save_file
from support import BATCH, PLANS, Function, assert_close, assert_drawn_alike, on_meta
from torch.utils._pytree import tree_leaves as leaves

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


@pytest.mark.parametrize("name", CASES)
def test_gradients_with_the_balancing_loss(name):
    model = tiny(name, "eager", **BALANCED)
    for buffer in (x for key, x in model.named_buffers() if key.endswith("correction_bias")):
        buffer.normal_(std=0.1)
    step = sw.compile(model, (), padded_batch(), grad=True, **CASES[name])
    for batch in (padded_batch(0), padded_batch(1)):
        assert_trains_like_pytorch(step, model, batch)

    # Routers and balancing losses leave the tokens where they are.
    for c in step.report()["collectives"]:
        if c["module"].endswith((".gate", ".router")) or not c["module"]:
            is_for_weights = ".weight" in c["cause"] or "func.return" in c["cause"]
            assert is_for_weights or c["kind"] not in ("all_gather", "all_to_all"), c


@pytest.mark.parametrize(
    ("name", "gate_up"),
    [("mixtral", ["data", "model", None]), ("gpt_oss", ["data", None, "model"])],
)
def test_nothing_is_sent_between_an_experts_products(name, gate_up):
    """The tensor axis adds up the result and the input's gradient. Routing weights are left out."""
    block = configured(name, "eager").model.layers[0].mlp
    model = Function(
        lambda m, x: leaves(m.block(x * m.scale))[0].sin().sum(), scale=torch.ones(WIDTH)
    )
    model.block = block
    shard = {"inputs.0": ["data", None, None], "*.gate_up_proj": gate_up}
    plan = {"mesh": {"data": 4, "model": 2}, "shard": shard, "bucket_bytes": 0}
    report = sw.compile(model, (torch.empty(BATCH, 64, WIDTH),), grad=True, **plan).report()
    found = (c for c in report["collectives"] if c["elements"] > 4 * 64 * 2)
    assert Counter((c["kind"], *c["axes"]) for c in found) == {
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
    ours, theirs = twins(tiny("qwen3_moe"), **over("data", ["data", None], {"data": 3}))
    for model in (ours, theirs):
        model(**padded_batch(), output_router_logits=True).loss.backward()
    assert_same_gradients(*({k: x.grad for k, x in m.named_parameters()} for m in (ours, theirs)))
    assert_generates_alike(ours, theirs, prompts(3, 5), tokens=4)


@pytest.mark.filterwarnings("ignore:Unsupported layer type")
def test_lora_on_the_experts():
    stacks = ["experts.gate_up_proj", "experts.down_proj"]
    config = peft.LoraConfig(
        r=2, target_modules=[], target_parameters=stacks, init_lora_weights=False
    )
    model, batch = peft.get_peft_model(tiny("mixtral"), config), padded_batch()
    shard = {"input_ids": ["data", None], "*.gate_up_proj": ["data", None, None]}
    step = sw.compile(model, (), batch, grad=True, mesh={"data": 4}, shard=shard)
    assert_trains_like_pytorch(step, model, batch)


@pytest.mark.parametrize("name", ["mixtral", "qwen3_moe"])
def test_a_meta_module_loads_experts_that_were_saved_one_by_one(name, tmp_path):
    saved, batch = tiny(name), padded_batch()
    saved.save_pretrained(tmp_path)
    assert b".experts.3." in (tmp_path / "model.safetensors").read_bytes()
    plan = over("data", ["data", None], {"data": 3, "model": 2})
    plan["shard"]["*.experts.gate_up_proj"][1] = "model"
    step = sw.compile(on_meta(configured, name), (), batch, weights=tmp_path, **plan)
    assert_close(step.state_dict(), saved.state_dict(), tolerance=0)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(3, 4)], "'experts.1.w2.weight', a part of 'experts.down_proj', is missing"),
        ([(3, 4), (4, 3)], r"'experts.1.w2.weight' of the shape \[4, 3\] is no part of"),
        ([(3, 4)] * 3, "'experts.down_proj' has 2 experts, and the files have more"),
    ],
    ids=["fewer", "another shape", "more"],
)
def test_experts_that_do_not_fit_are_not_loaded(shapes, message, tmp_path):
    model, x = Function(lambda m, x: m.experts(x)), torch.ones(4)
    model.experts = Function(lambda m, x: m.down_proj @ x, down_proj=torch.ones(2, 3, 4))
    stored = {f"experts.{n}.w2.weight": torch.zeros(shape) for n, shape in enumerate(shapes)}
    save_file(stored, tmp_path / "model.safetensors")
    with pytest.raises(sw.Error, match=message):
        sw.compile(model, (x,), weights=tmp_path)(x)


def test_a_meta_module_starts_from_its_initializers():
    model, expected = on_meta(configured, "deepseek_v3"), configured("deepseek_v3").state_dict()
    state = sw.compile(model, (), padded_batch(), **over("data", ["data", None], {"data": 2}))
    for name, value in state.state_dict().items():
        assert_drawn_alike(value, expected[name], name)
