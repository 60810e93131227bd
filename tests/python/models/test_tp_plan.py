"""Hugging Face's tp_plan serves as a plan."""

import peft
import pytest
import torch
import transformers
from hugging_face import assert_same_gradients, assert_trains_like_pytorch, padded_batch, tiny
from support import pytorch_gradients
from torch import nn
from transformers.distributed.tensor_parallel import ALL_PARALLEL_STYLES

import shardwright as sw
from shardwright.tp_plan import add_tp_plan

BOTH = {"mesh": {"data": 2, "model": 2}, "shard": {"input_ids": ["data", None]}}
LAYER = "model.layers.0."


def translate(model, tp_plan="auto", axis=None, **plan):
    return add_tp_plan(model, plan or BOTH, tp_plan, axis)["shard"]


def test_a_model_trains_with_its_own_plan_and_megatrons_collectives():
    model, batch = tiny("qwen2"), padded_batch()
    step = sw.compile(model, (), batch, grad=True, tp_plan=model.tp_plan, **BOTH)
    assert_trains_like_pytorch(step, model, batch)
    assert step.layout(LAYER + "self_attn.q_proj.bias").shards[0].shape == (16,)
    assert step.layout(LAYER + "mlp.down_proj.weight").shards[0].shape == (32, 24)
    inside = [x for x in step.report()["collectives"] if x["layer"] and "model" in x["axes"]]
    assert [x["kind"] for x in inside] == ["all_reduce"] * 4


def test_the_users_own_loop():
    model, batch = tiny("llama"), padded_batch()
    expected = pytorch_gradients(model, **batch)[1]
    sw.parallelize(model, mesh={"model": 2}, tp_plan="auto")(**batch).loss.backward()
    assert_same_gradients({name: x.grad for name, x in model.named_parameters()}, expected)


def test_every_style_of_transformers_is_known():
    model = nn.ModuleDict({"a": nn.Linear(4, 4), "b": nn.Linear(4, 4), "c": nn.Embedding(4, 4)})
    found = {}
    for style in ALL_PARALLEL_STYLES:
        shard = translate(model, {"a": "colwise", "b": style, "c": style})
        found[style] = [shard.get(name) for name in ("b.weight", "b.bias", "c.weight")]
    assert found["colwise"] == [["model", None], ["model"], [None, "model"]]
    assert (
        found["rowwise"] == found["embedding_rowwise"] == [[None, "model"], None, ["model", None]]
    )
    assert found["replicated_with_grad_allreduce"] == [None] * 3


def test_experts():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 8}
    config = transformers.MixtralConfig(num_attention_heads=2, num_key_value_heads=2, **sizes)
    model, experts = transformers.MixtralForCausalLM(config), LAYER + "mlp.experts."
    assert translate(model)[experts + "gate_up_proj"] == [None, "model", None]
    assert translate(model)[experts + "down_proj"] == [None, None, "model"]
    assert translate(model, model._ep_plan, "data")[experts + "down_proj"] == ["data", None, None]


def test_an_entry_of_shard_wins():
    own = {"*.o_proj.weight": [None, None]}
    shard = translate(tiny("llama"), mesh={"model": 2}, shard=own)
    assert [key for key in shard if "o_proj" in key] == list(own)


def test_a_wrapped_model():
    model = peft.get_peft_model(tiny("llama"), peft.LoraConfig(target_modules=["q_proj"]))
    name = f"base_model.model.{LAYER}self_attn.q_proj.base_layer.weight"
    assert translate(model)[name] == translate(model, model.tp_plan)[name] == ["model", None]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tp_plan": {"0": "colwize"}}, "unknown style 'colwize'; did you mean 'colwise'"),
        ({"tp_plan": "auto"}, "splits no weight of Sequential"),
        ({"tp_plan": "model"}, "takes a model's tp_plan or 'auto'"),
        ({"tp_plan": {"0": "colwise"}}, "say with tp_axis="),
        ({"tp_plan": {"0": "colwise"}, "tp_axis": "c"}, r"the mesh has the axes \['a', 'b'\]"),
        ({"tp_axis": "a"}, "needs a tp_plan="),
    ],
)
def test_refusals(keywords, message):
    model = nn.Sequential(nn.Linear(2, 2))
    with pytest.raises(sw.Error, match=message):
        sw.compile(model, (torch.ones(2),), mesh={"a": 2, "b": 2}, **keywords)
