"""Expert parallelism is right for any routing, and sends only what it must."""

import subprocess
from collections import Counter

import pytest
import torch
from mixtures import EXPERTS, SLOTS, WIDTH, Mixture, mixture_input, mixture_plan
from safetensors.torch import load_file, save_file
from support import BATCH, LENGTH, MPIRUN, Function, assert_close, perturbed, pytorch_gradients

import shardwright as sw

# 13 sequences of 11 tokens divide by none of these, and 6 experts not by 4.
PLANS = {
    "one device": {},
    "all-to-all": mixture_plan({"data": 4}),
    "gather": mixture_plan({"data": 2}),
    "an axis of their own": mixture_plan({"data": 2, "expert": 2}, "expert", fsdp="data"),
    "a sub-axis": mixture_plan({"data": 6}, "data:(2)3"),
    "tensor": mixture_plan({"data": 3, "model": 2}),
    "microbatches": mixture_plan({"data": 3}, microbatches=2),
}


def assert_step_matches(step, model, *args):
    loss, gradients = step(*args)
    expected_loss, expected = pytorch_gradients(model, *args)
    assert_close(loss, expected_loss)
    assert_close(gradients, expected)
    return gradients


@pytest.mark.parametrize("plan", PLANS)
def test_any_routing(plan):
    model, x = perturbed(Mixture()), mixture_input()
    scattered = torch.randint(EXPERTS, (BATCH, LENGTH, SLOTS))
    step = sw.compile(model, (x, scattered), grad=True, **PLANS[plan])
    first = assert_step_matches(step, model, x, scattered)
    for ids in (scattered * 0, scattered * 0 + EXPERTS - 1, scattered % 2 * 4):
        assert_step_matches(step, model, x, ids)
    assert_close(step(x, scattered)[1], first, tolerance=0)


def test_a_router_that_sends_all_tokens_to_one_device():
    """A device has room only for as many of a token's slots as it has experts."""
    model, x = perturbed(Mixture(slots=3)), mixture_input()
    with torch.no_grad():
        model.router.bias[:3] += 5
    step = sw.compile(model, (x,), grad=True, **mixture_plan({"data": 4}))
    assert not assert_step_matches(step, model, x)["up"][3:].any()


def test_sizes_that_vary():
    model = perturbed(Mixture())
    step = sw.compile(model, (mixture_input(),), grad=True, **mixture_plan({"data": 3}))
    for rows, length in ((13, 11), (7, 9), (6, 10)):
        assert_step_matches(step, model, mixture_input()[:rows, :length])


@pytest.mark.parametrize(
    ("mesh", "wide"),
    [
        ({"data": 3}, {"ragged_all_to_all": 4}),
        ({"data": 2}, {"all_gather": 2, "reduce_scatter": 2}),
        ({"data": 3, "model": 2}, {"ragged_all_to_all": 4}),
    ],
    ids=str,
)
def test_tokens_travel_once_each_way_in_each_pass(mesh, wide):
    """Besides them go only the counts or the ids, and a weight for each slot."""
    model, x = Mixture(), torch.randn(12, 16, WIDTH)
    report = sw.compile(model, (x,), grad=True, bucket_bytes=0, **mixture_plan(mesh)).report()
    tokens = 12 * 16 // mesh["data"]
    large = [c for c in report["collectives"] if c["elements"] >= tokens * WIDTH]
    assert Counter(c["kind"] for c in large if c["axes"] == ["data"]) == wide
    assert [c["kind"] for c in large if c["axes"] != ["data"]] == ["all_reduce"] * (
        2 if "model" in mesh else 0
    )


def with_biases(m, x, ids):
    inner = torch.einsum("th,tkih->tki", x, m.up[ids]) + m.bias[ids]
    return torch.einsum("tki,tkhi->th", inner.tanh(), m.down[ids])


def with_one_slot(m, x, ids):
    inner = torch.bmm(m.up[ids[:, 0]], x[..., None]).tanh() * x[:, :1, None]
    return torch.bmm(m.down[ids[:, 0]], inner)[..., 0]


@pytest.mark.parametrize("layer", [with_biases, with_one_slot])
def test_the_inner_rows_stay_with_their_experts(layer):
    def loss(m, x):
        x = x * m.scale
        return (x + layer(m, x, x[:, :4].topk(2).indices)).square().mean()

    shapes = {"up": (4, 32, 4), "bias": (4, 32), "down": (4, 4, 32), "scale": (4,)}
    model = Function(loss, **{name: torch.randn(shape) for name, shape in shapes.items()})
    model.bias.requires_grad_(layer is with_biases)
    x, shard = torch.randn(24, 4), {"inputs.0": ["data", None], "up": ["data", None, None]}
    step = sw.compile(model, (x,), grad=True, mesh={"data": 4}, shard=shard)
    assert_step_matches(step, model, x)
    sent = [c["elements"] for c in step.report()["collectives"] if c["kind"] == "ragged_all_to_all"]
    rows = 6 * (2 if layer is with_biases else 1)
    assert [count for count in sent if count > rows] == [4 * rows] * 4


def test_processes_compute_the_bits_that_threads_do(tmp_path):
    model, x = perturbed(Mixture()), mixture_input()
    step = sw.compile(model, (x,), grad=True, **mixture_plan({"data": 3}))
    loss, gradients = step(x)
    step.save(tmp_path / "bundle")
    save_file(model.state_dict(), tmp_path / "weights")
    save_file({"x": x}, tmp_path / "inputs")
    files = ["bundle", "--weights=weights", "--inputs=inputs", "-o", "results"]
    subprocess.run([*MPIRUN, "-n", "3", "spmd-run", *files], cwd=tmp_path, timeout=300, check=True)
    expected = {"loss": loss} | {f"grad.{name}": value for name, value in gradients.items()}
    assert_close(load_file(tmp_path / "results"), expected, tolerance=0)
