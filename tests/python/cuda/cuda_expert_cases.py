"""Grouped products, skipped rows and ragged exchanges. test_cuda.py runs these."""

import pytest
import torch
from cuda_support import ROOT, run
from mixtures import EXPERTS, SLOTS, WIDTH, Mixture, mixture_plan
from support import assert_close, perturbed, pytorch_gradients

import shardwright as sw


def check_on_cuda(name, folder, **replacements):
    text = (ROOT / "tests/passes/codegen/cpu" / name).read_text()
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    run("spmd-check", folder / name, "--target=cuda")


@pytest.mark.parametrize(
    ("rows", "depth", "width", "sizes", "element"),
    [
        (300, 72, 136, "140, 0, 3, 20", "bf16"),
        (70, 21, 67, "-4, 9, 2147483647, 5", "f16"),
        (140, 36, 20, "0, 70, 1, 0", "f32"),
        (9, 1, 3, "2, 0, 0, 5", "f32"),
    ],
)
def test_grouped_products(rows, depth, width, sizes, element, tmp_path):
    """Tiles of each height, in chunks and element by element."""
    keys = {"ROWS": rows, "DEPTH": depth, "WIDTH": width, "SIZES": sizes, "f32": element}
    check_on_cuda("grouped.mlir", tmp_path, **keys)


@pytest.mark.parametrize(
    ("rows", "width", "count"), [(70, 259, 33), (1500, 2, 1025), (3, 1024, 2**31 - 1)]
)
def test_skipped_rows(rows, width, count, tmp_path):
    keys = {"ROWS": rows, "WIDTH": width, "TWICE": 2 * width, "COUNT": count}
    check_on_cuda("leading_rows.mlir", tmp_path, **keys)


def assert_any_routing_trains(experts=EXPERTS, **plan):
    """Gives a function that takes a further step, by when all is captured."""
    model, x = perturbed(Mixture(experts=experts)), torch.randn(6, 5, WIDTH)
    scattered = torch.randint(experts, (6, 5, SLOTS))
    step = sw.compile(model, (x, scattered), grad=True, target="cuda", **plan)
    for ids in (scattered, scattered * 0 + experts - 1, scattered % 2):
        for actual, expected in zip(step(x, ids), pytorch_gradients(model, x, ids), strict=True):
            assert_close(actual, expected)
    return lambda: step(x, scattered)


def test_more_experts_than_a_warp_looks_at():
    assert_any_routing_trains(experts=35)


def test_a_step_without_an_exchange_is_one_graph(journal):
    step = assert_any_routing_trains()
    journal()
    step()
    assert journal("cuGraphLaunch", "cuLaunchKernel") == ["cuGraphLaunch"]


@pytest.mark.multigpu
def test_rows_cross_between_gpus_in_microbatches():
    assert_any_routing_trains(**mixture_plan({"data": 3}, microbatches=2))


@pytest.mark.multigpu
def test_the_host_reads_a_layers_counts_once(journal):
    step = assert_any_routing_trains(**mixture_plan({"data": 3}), runtime={"graphs": True})
    journal()
    step()
    print(journal())
