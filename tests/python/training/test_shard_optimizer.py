"""`shard_optimizer` splits the state and the update, and changes no value."""

import copy
from collections import Counter

import pytest
import staged_jobs
import torch
from mixtures import Mixture, mixture_input, mixture_plan
from support import (
    Function,
    assert_close,
    assert_replicas_identical,
    gpt2_plan,
    perturbed,
    tiny_gpt2,
    token_batch,
)
from torch import nn

import shardwright as sw

DATA = {"mesh": {"data": 4}, "shard": {"x": ["data", None]}}
SPLIT = DATA | {"shard_optimizer": "data"}
# An ulp of bf16 is up to 2^-7, and shards round sums in other orders.
BF16_TOLERANCE = 3e-2


class Net(nn.Module):
    def __init__(self, *sizes):
        super().__init__()
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return x.square().mean()


def adamw(model):
    return torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)


def follow_pytorch(model, make_optimizer, x, tolerance=1e-4, **plan):
    """Compares three steps' losses, and how far they move each parameter."""
    reference, start = copy.deepcopy(model), copy.deepcopy(model.state_dict())
    step = sw.compile(model, (x,), optimizer=make_optimizer(model), **plan)
    optimizer = make_optimizer(reference)
    for _ in range(3):
        reference.zero_grad()
        loss = reference(x)
        loss.backward()
        nn.utils.clip_grad_norm_(reference.parameters(), plan.get("clip_norm", torch.inf))
        optimizer.step()
        assert_close(step(x), loss.detach(), tolerance)
    moves = [{k: m.state_dict()[k] - x for k, x in start.items()} for m in (step, reference)]
    assert_close(*moves, tolerance)
    assert_replicas_identical(step, start)
    return step


def count_sent(report):
    """The bytes of each kind of collective, apart from those of the loss and the norm."""
    sent = Counter()
    for collective in report["collectives"]:
        if collective["elements"] > 2:
            sent[collective["kind"]] += collective["bytes_sent"]
    return sent


OPTIMIZERS = {
    "sgd": lambda m: torch.optim.SGD(m.parameters(), lr=0.1),
    "momentum": lambda m: torch.optim.SGD(m.parameters(), lr=0.1, momentum=0.9, nesterov=True),
    "adamw": adamw,
    "amsgrad": lambda m: torch.optim.Adam(m.parameters(), lr=0.01, eps=1e-4, amsgrad=True),
    "adafactor": lambda m: torch.optim.Adafactor(m.parameters(), lr=0.1),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_uneven_sizes_follow_pytorch(name):
    follow_pytorch(Net(5, 7, 12, 3), OPTIMIZERS[name], torch.randn(11, 5), **SPLIT)


def test_muon_follows_pytorch_and_its_momentum_is_split():
    model = Function(lambda m, x: (x @ m.w).tanh().square().mean(), w=torch.randn(12, 7) / 4)
    plan = SPLIT | {"shard": {"inputs.0": ["data", None]}}
    step = follow_pytorch(
        model,
        lambda m: torch.optim.Muon(m.parameters(), lr=0.01),
        torch.randn(31, 12),
        BF16_TOLERANCE,
        **plan,
    )
    assert step.layout("optimizer.momentum_buffer.w").sharding == (("data",), ())


def test_experts_follow_pytorch():
    plan = mixture_plan({"data": 2, "expert": 2}, "expert", shard_optimizer=["data", "expert"])
    step = follow_pytorch(perturbed(Mixture()), adamw, mixture_input(), clip_norm=0.1, **plan)
    assert step.layout("down").sharding == (("expert",), (), ())
    assert step.layout("optimizer.exp_avg.down").sharding == (("expert",), ("data",), ())


@pytest.mark.parametrize("mesh", [{"expert": 3}, {"data": 2, "expert": 3}], ids=str)
def test_experts_stay_where_they_are(mesh):
    """Their axis splits the batch too, and so the other parameters' state."""
    plan = mixture_plan(mesh, "expert", bucket_bytes=0)
    plan["shard"]["x"] = [list(mesh), None, None]

    def report(**keys):
        model, x = Mixture(), torch.randn(12, 16, 8)
        return sw.compile(model, (x,), optimizer=adamw(model), **plan, **keys).report()

    plain, split = report(), report(shard_optimizer=list(mesh))
    assert split["flops_per_device"] == plain["flops_per_device"]
    assert count_sent(split)["ragged_all_to_all"] == count_sent(plain)["ragged_all_to_all"]
    # The norm's 8 elements are padded.
    assert split["bytes_sent_per_device"] <= 1.01 * plain["bytes_sent_per_device"]


GPT2_PLANS = {
    "stages x tensor": staged_jobs.PLANS["gpt2"] | {"shard_optimizer": "data"},
    "fsdp x sequence": gpt2_plan(
        {"data": 3, "sequence": 2}, ["data", "sequence"], fsdp="sequence", shard_optimizer="data"
    ),
}


@pytest.mark.parametrize("name", GPT2_PLANS)
def test_tied_weights_dropout_and_layer_drop_give_the_one_device_losses(name):
    alone, expected = staged_jobs.on_one_device("gpt2")
    step = staged_jobs.compile_job("gpt2", **GPT2_PLANS[name])
    staged_jobs.assert_same_figures(staged_jobs.train("gpt2", step), expected)
    assert_close(step.state_dict(), alone.state_dict(), 1e-3)
    assert_replicas_identical(step, step.state_dict())


@pytest.mark.parametrize("precision", ["f16", {"compute": "f16"}], ids=["pure", "master"])
def test_overflow_in_one_share_skips_the_step_on_all(precision):
    module = Function(lambda m, x: (x @ m.w).sum(), w=torch.ones(4))
    optimizer = torch.optim.SGD(module.parameters(), lr=0.5, momentum=0.5)
    x = torch.tensor([[0.25, 0.25, 0.25, 3.0]] * 2)
    plan = {"mesh": {"data": 2}, "shard": {"inputs.0": ["data", None]}, "shard_optimizer": "data"}
    step = sw.compile(module, (x,), optimizer=optimizer, precision=precision, **plan)
    # 3 * 2^15 is beyond f16.
    step(x)
    assert step.state_dict()["w"].tolist() == [1, 1, 1, 1]
    while step.state_dict()["w"][0] == 1:
        assert step.metrics["loss_scale"] >= 2**14
        step(x)
    assert step.state_dict()["w"].tolist() == (1 - x[0]).tolist()


@pytest.mark.parametrize(
    "more",
    [{}, {"microbatches": 2, "clip_norm": 1.0, "precision": {"compute": "bf16"}}],
    ids=["plain", "microbatches"],
)
def test_it_sends_what_data_parallelism_does_and_says_why(more):
    def report(**keys):
        model = tiny_gpt2(layers=1, vocabulary=1000)
        plan = gpt2_plan({"data": 4}, bucket_bytes=0, **more, **keys)
        return sw.compile(
            model, (), token_batch(length=16), optimizer=adamw(model), **plan
        ).report()

    plain, split = report(), report(shard_optimizer="data")
    half = count_sent(plain)["all_reduce"] // 2
    assert count_sent(split) == {"reduce_scatter": half, "all_gather": half}
    assert split["flops_per_device"] == plain["flops_per_device"]
    for collective in split["collectives"]:
        if collective["elements"] > 2:
            assert collective["count"] == 1
            assert "shard_optimizer" in collective["cause"]
            assert "'transformer." in collective["cause"]
    for whole, share in zip(plain["tensors"], split["tensors"], strict=True):
        parts = 4 if whole["role"] == "state" and whole["shape"] else 1
        assert whole["bytes_per_device"] == parts * share["bytes_per_device"], whole["name"]


def test_what_the_model_multiplies_a_weight_by_stays_whole():
    model = Function(lambda m, x: (x @ (m.w * m.mask.exp())).tanh().sum(), w=torch.randn(8, 8))
    model.register_buffer("mask", torch.randn(8, 8))
    plan = SPLIT | {"shard": {"inputs.0": ["data", None]}}
    step = follow_pytorch(model, adamw, torch.randn(8, 8), **plan)
    assert count_sent(step.report()) == {"reduce_scatter": 192, "all_gather": 192}


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("width", [64, 63], ids=["even", "uneven"])
@pytest.mark.parametrize("clip_norm", [None, 1.0])
def test_no_parameter_is_copied_into_its_place_at_the_end(target, width, clip_norm):
    """Such a copy means that all next values wait in a second set of buffers."""
    model, x = Net(*[width] * 9), torch.randn(4, width)
    plan = SPLIT | {"bucket_bytes": 1024, "clip_norm": clip_norm, "target": target}
    step = sw.compile(model, (x,), optimizer=adamw(model), **plan)
    parameters = sum(4 * each.numel() for each in model.parameters())
    assert step.report()["temporary_bytes_per_device"] < parameters


def test_state_moves_between_layouts(tmp_path):
    """By a checkpoint, by the optimizer's state_dict(), and between steps of one optimizer."""
    reference, x = Net(5, 7, 3), torch.randn(11, 5)
    first, second, third = (copy.deepcopy(reference) for _ in range(3))
    plain = adamw(reference)

    def check(step):
        plain.zero_grad()
        loss = reference(x)
        loss.backward()
        plain.step()
        assert_close(step(x), loss.detach())

    step = sw.compile(first, (x,), optimizer=adamw(first), fsdp="data", **DATA)
    check(step)
    step.save_checkpoint(tmp_path)
    optimizer = adamw(second)
    step = sw.compile(second, (x,), optimizer=optimizer, **SPLIT)
    step.load_checkpoint(tmp_path)
    check(step)
    for index, state in plain.state_dict()["state"].items():
        assert_close(optimizer.state_dict()["state"][index], state)
    name = "optimizer.exp_avg.layers.0.weight"
    assert [shard.shape for shard in step.layout(name).shards] == [(2, 5)] * 3 + [(1, 5)]
    assert_close(step.read_shard(name, 1), plain.state[reference.layers[0].weight]["exp_avg"][2:4])
    assert "split by shard_optimizer" in step.explain(name)

    follower = sw.compile(second, (x,), optimizer=optimizer, state=step, shard=DATA["shard"])
    assert follower.layout(name) == step.layout(name)
    check(follower)
    assert_close(
        sw.compile(second, (x,), state=step, shard=DATA["shard"])(x), reference(x).detach()
    )
    check(sw.compile(second, (x,), optimizer=optimizer, **DATA))
    check(step)

    step.save_checkpoint(tmp_path)
    step = sw.compile(third, (x,), optimizer=adamw(third), **SPLIT | {"mesh": {"data": 3}})
    step.load_checkpoint(tmp_path)
    for _ in range(2):
        check(step)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"optimizer": None}, "there is no optimizer's state to split"),
        ({"optimizer": None, "grad": True}, "there is no optimizer's state to split"),
        ({"shard_optimizer": "dat"}, r'(?s)uses the axis "dat".*did you mean "data"'),
        ({"shard_optimizer": ["data", "data"]}, 'has the axis "data" twice'),
        ({"stages": "data", "shard": {}}, '"data" is the stage axis'),
        (
            {"optimizer": None, "autograd": {"call": "forward", "results": "result0"}},
            "'shard_optimizer' cannot be combined with 'autograd'",
        ),
    ],
    ids=str,
)
def test_refusals_point_at_the_key(keys, message):
    model = Net(4, 4, 4)
    with pytest.raises(sw.Error, match=message) as raised:
        sw.compile(model, (torch.randn(4, 4),), **SPLIT | {"optimizer": adamw(model)} | keys)
    assert str(raised.value).startswith("shard_optimizer")


def test_parallelize_names_the_way_out():
    with pytest.raises(sw.Error, match=r"shard_optimizer.*fsdp="):
        sw.parallelize(Net(4, 4), **SPLIT)
