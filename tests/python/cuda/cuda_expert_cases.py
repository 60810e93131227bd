"""Grouped products, skipped rows and ragged exchanges. test_cuda.py runs these."""

import hugging_face
import pytest
import torch
from cuda_support import fill_in, run
from generating import assert_generates_alike, prompts, twins
from mixtures import EXPERTS, SLOTS, WIDTH, Mixture, mixture_plan
from staged_mixture import assert_staged_mixture_trains
from support import assert_close, perturbed, pytorch_gradients

import shardwright as sw


@pytest.mark.parametrize(
    ("rows", "depth", "width", "sizes", "element"),
    [
        (300, 72, 136, [140, 0, 3, 20], "bf16"),
        (70, 21, 67, [-4, 9, 2**31 - 1, 5], "f16"),
        (140, 36, 20, [0, 70, 1, 0], "f32"),
        (9, 1, 3, [2, *[0] * 30, 1, 3, 0, 1], "f32"),
    ],
)
def test_grouped_products(rows, depth, width, sizes, element, tmp_path):
    """Tiles of each height, in chunks and element by element; more runs than a warp has lanes."""
    keys = {"ROWS": rows, "DEPTH": depth, "WIDTH": width, "GROUPS": len(sizes), "f32": element}
    keys["SIZES"] = ", ".join(map(str, sizes))
    run("spmd-check", fill_in("grouped.mlir", tmp_path, **keys), "--target=cuda")


@pytest.mark.parametrize(
    ("rows", "width", "count"), [(70, 259, 33), (1500, 2, 1025), (3, 1024, 2**31 - 1)]
)
def test_skipped_rows(rows, width, count, tmp_path):
    keys = {"ROWS": rows, "WIDTH": width, "TWICE": 2 * width, "COUNT": count}
    run("spmd-check", fill_in("leading_rows.mlir", tmp_path, **keys), "--target=cuda")


def test_a_step_without_an_exchange_is_one_graph_for_any_routing(journal):
    model, x = perturbed(Mixture()), torch.randn(6, 5, WIDTH)
    scattered = torch.randint(EXPERTS, (6, 5, SLOTS))
    step = sw.compile(model, (x, scattered), grad=True, target="cuda")
    for ids in (scattered, scattered * 0 + EXPERTS - 1, scattered % 2):
        for actual, expected in zip(step(x, ids), pytorch_gradients(model, x, ids), strict=True):
            assert_close(actual, expected)
    assert journal("cuGraphLaunch", "cuLaunchKernel")[-2:] == ["cuGraphLaunch"] * 2


@pytest.mark.multigpu
def test_rows_cross_between_the_gpus_of_each_stage():
    assert_staged_mixture_trains(target="cuda", runtime={"graphs": True})


@pytest.mark.multigpu
def test_the_host_reads_a_layers_counts_once(journal):
    def count_downloads(slots):
        x, plan = torch.randn(6, 5, WIDTH), mixture_plan({"data": 3})
        step = sw.compile(Mixture(slots), (x,), grad=True, target="cuda", **plan)
        step(x)
        journal()
        step(x)
        return len(journal("cuMemcpyDtoHAsync"))

    # With three slots the tokens are gathered. A reading is three lists on each of three ranks.
    assert count_downloads(2) == count_downloads(3) + 3 * 3


@pytest.mark.multigpu
def test_a_token_is_one_graph_on_each_gpu(journal):
    model = hugging_face.tiny("qwen3_moe", num_hidden_layers=1, experts_implementation="eager")
    shard = {"input_ids": ["data", None], "*.experts.*": ["data", None, None]}
    plan = {"mesh": {"data": 3}, "shard": shard, "runtime": {"graphs": True}}
    models = twins(model, target="cuda", tf32=False, **plan)
    for _ in range(2):
        assert_generates_alike(*models, prompts(3, 3), tokens=2, max_cache_len=8)
    journal()
    assert_generates_alike(*models, prompts(3, 3), tokens=2, max_cache_len=8)
    assert journal("cuGraphLaunch", "cuLaunchKernel") == ["cuGraphLaunch"] * 2 * 3


@pytest.mark.multigpu
def test_gpt_oss_trains_with_its_biases_and_balancing_loss():
    model = hugging_face.tiny("gpt_oss", "eager", output_router_logits=True)
    batch = {name: x[:5, :6] for name, x in hugging_face.padded_batch().items()}
    shard = {"input_ids": ["data", None], "*.gate_up_proj": ["data", None, None]}
    step = sw.compile(model, (), batch, grad=True, target="cuda", mesh={"data": 4}, shard=shard)
    hugging_face.assert_trains_like_pytorch(step, model, batch)
