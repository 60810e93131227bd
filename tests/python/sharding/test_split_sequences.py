"""Attention over a split sequence: its values on every schedule, and what it costs."""

import os
import subprocess

import hugging_face
import pytest
import safetensors.torch
import torch
import transformers
from long_llama import gradients, make_batch, make_model, split
from split_attention import MASKS, assert_skips_other_documents, make_case
from support import (
    MPIRUN,
    Function,
    assert_close,
    assert_gradients_match,
    count_collectives,
    pytorch_gradients,
)

import shardwright as sw

RING = {"shift", "permute"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("ATTENTION_CASES", "20"))))
def test_random_attention_is_that_of_one_device(seed):
    kind = MASKS[seed % len(MASKS)]
    # PyTorch is the oracle, but only one device draws the same masks.
    model, inputs, plan = make_case(seed, kind, dropout=0.3 * (seed // len(MASKS) % 2))
    actual = sw.compile(model, inputs, grad=True, seed=1, **plan)(*inputs)
    if seed // len(MASKS) % 2 or kind == "penalty":
        expected = sw.compile(model, inputs, grad=True, seed=1)(*inputs)
    else:
        expected = pytorch_gradients(model, *inputs)
    assert_close(actual[1], expected[1])
    torch.testing.assert_close(actual[0], expected[0], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "shards"),
    [("documents", 1), ("all of a document", 1), ("window and documents", 1), ("documents", 2)],
)
def test_long_documents_have_pytorchs_gradients(kind, shards):
    model, inputs, _ = make_case(4, kind, length=2400, dropout=0, groups=1)
    plan = {"mesh": {"s": shards}, "shard": {name: [None, None, "s", None] for name in "qkv"}}
    assert_gradients_match(model, inputs, **plan)


def test_the_tiles_of_other_documents_are_not_touched():
    assert_skips_other_documents(torch.float32, 1024)


@pytest.fixture(scope="module")
def on_one_device():
    return gradients(make_model(), make_batch())


def run_under_mpirun(step, model, batch, ranks, folder):
    bundle, weights, inputs, results = (folder / x for x in ("bundle", "w", "inputs", "results"))
    step.save(bundle)
    safetensors.torch.save_model(model, weights)
    safetensors.torch.save_file({x: batch[x].clone() for x in ("input_ids", "labels")}, inputs)
    files = ["--weights", weights, "--inputs", inputs, "-o", results]
    subprocess.run([*MPIRUN, "-n", str(ranks), "spmd-run", bundle, *files], check=True, timeout=300)
    return {x.removeprefix("grad."): y for x, y in safetensors.torch.load_file(results).items()}


@pytest.mark.parametrize(
    ("shards", "kinds"),
    [(2, {"all_to_all"}), (3, RING), (4, RING | {"all_to_all"}), (8, RING | {"all_to_all"})],
)
def test_llama_with_dropout_trains_as_on_one_device(shards, kinds, on_one_device, tmp_path):
    model, batch = make_model(), make_batch()
    step = sw.compile(model, (), batch, grad=True, seed=3, **split(shards))
    loss, found = step(**batch)
    assert_close({"loss": loss, **found}, on_one_device)
    assert_close(run_under_mpirun(step, model, batch, shards, tmp_path), on_one_device)
    collectives = [x for x in step.report()["collectives"] if "attention" in x["cause"]]
    assert {x["kind"] for x in collectives} == kinds


@pytest.mark.parametrize(
    ("name", "attention", "kind", "length", "shards"),
    [
        ("llama", "sdpa", "packed", 45, 4),
        ("llama", "eager", "packed", 48, 3),
        ("llama", "eager", "padded", 37, 3),
        ("mistral", "sdpa", "padded", 21, 8),
    ],
)
def test_masks_and_uneven_lengths_have_pytorchs_gradients(name, attention, kind, length, shards):
    model, batch = make_model(name, attention, dropout=0), make_batch(kind, length, rows=2)
    step = sw.compile(model, (), batch, grad=True, **split(shards))
    hugging_face.assert_trains_like_pytorch(step, model, batch)
    assert count_collectives(step)["shift"] > 0


COMBINED = {
    "fsdp x tensor": ({"data": 2, "sequence": 3, "model": 2}, {"fsdp": ["data", "sequence"]}),
    "stages": (
        {"stage": 2, "sequence": 4},
        {"stages": "stage", "microbatches": 2, "recompute": ["model.layers.*"]},
    ),
}


@pytest.mark.parametrize("name", COMBINED)
def test_a_ring_composes_with_other_parallelism(name):
    mesh, keys = COMBINED[name]
    plan = hugging_face.plan("llama", mesh, **keys)
    plan["shard"]["input_ids"] = ["data" if "data" in mesh else None, "sequence"]
    model, batch = make_model(num_hidden_layers=2), make_batch("packed")
    assert_close(gradients(model, batch, **plan), gradients(model, batch))


def test_a_users_own_loop_takes_a_split_sequence_of_any_length():
    model = make_model(dropout=0)
    parallel = sw.parallelize(make_model(dropout=0), **split(3))
    for length in (20, 19):
        batch = make_batch("packed", length, rows=2)
        parallel.zero_grad()
        parallel(**batch).loss.backward()
        found = {name: x.grad for name, x in parallel.named_parameters()}
        assert_close(found, pytorch_gradients(model, **batch)[1])


def report_of_layers(length, shards=1, packed=False, grad=True, target="cpu", **changes):
    """Of two layers of Llama 3 8B, with a small vocabulary."""
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 256}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 8, "sliding_window": None}
    with torch.device("meta"):
        config = transformers.MistralConfig(num_hidden_layers=2, **sizes | changes)
        model = transformers.MistralForCausalLM(config).train()
        ids = torch.zeros(1, length, dtype=torch.int64)
    batch = {"input_ids": ids, "labels": ids, "use_cache": False}
    batch |= {"position_ids": ids} if packed else {}
    plan = {"grad": grad, "precision": "bf16", "target": target, **split(shards)}
    return sw.compile(model, (), batch, **plan).report()


@pytest.mark.parametrize(("target", "groups"), [("cpu", 8), ("cuda", 1)])
def test_a_device_has_its_share_of_128k_packed_tokens(target, groups):
    whole, shared = (
        report_of_layers(2**17, shards, packed=True, target=target, num_key_value_heads=groups)
        for shards in (1, 8)
    )
    assert shared["flops_per_device"] <= 1.1 * whole["flops_per_device"] / 8
    assert shared["temporary_bytes_per_device"] <= 1.3 * whole["temporary_bytes_per_device"] / 8
    # A mask with a byte for each score would take 17 GB more.
    assert whole["temporary_bytes_per_device"] < 50e9


def test_the_forward_pass_sends_what_the_all_to_all_needs():
    length = 2**17
    formula = 2 * length * (4096 + 1024) * 2 * 7 / 64
    assert report_of_layers(length, 8, grad=False)["bytes_sent_per_device"] <= 1.05 * 2 * formula


@pytest.mark.parametrize("shards", [1, 8])
def test_a_short_window_does_under_a_tenth_of_the_causal_arithmetic(shards):
    length = 2**15
    weights = 2 * (2 * 4096 * (4096 + 1024) + 3 * 4096 * 14336) + 4096 * 256
    reports = [report_of_layers(length, shards, sliding_window=x) for x in (1024, None)]
    window, causal = (x["flops_per_device"] - 6 * weights * length / shards for x in reports)
    assert 0 < window < causal / 10
    if shards > 1:
        assert not any(x["kind"] == "all_to_all" for x in reports[0]["collectives"])


def attend_on_four_shards(operands):
    def loss(m, x):
        return torch.nn.functional.scaled_dot_product_attention(*operands(x, m.w)).sin().sum()

    plan = {"mesh": {"s": 4}, "shard": {"inputs.0": [None, None, "s", None]}}
    model = Function(loss, w=torch.randn(8, 8) / 3)
    return assert_gradients_match(model, (torch.randn(1, 1, 64, 8),), **plan)


def test_the_keys_do_not_go_round_for_one_query():
    step = attend_on_four_shards(lambda x, w: (x[:, :, -1:] @ w, x @ w.T, x @ w))
    assert not any("ring" in x["cause"] for x in step.report()["collectives"])


@pytest.mark.parametrize("trains_keys", [False, True])
def test_a_ring_returns_the_keys_gradients_only_if_they_are_needed(trains_keys):
    step = attend_on_four_shards(lambda x, w: (x @ w, x @ w.T if trains_keys else x.cos(), x.sin()))
    causes = [x["cause"] for x in step.report()["collectives"]]
    assert any("ring" in cause for cause in causes)
    assert any("gradients of the keys" in cause for cause in causes) == trains_keys
