"""Failed checks, which the GPU keeps from the state by itself. test_cuda.py runs these."""

import copy
import json

import pytest
import torch
import torch.nn.functional as F
from support import Function, assert_close

import shardwright as sw

IDS = torch.tensor([3, 0, 2, 3, 1, 1, 0, 2])
# Only the last rank and the last microbatch see it.
BAD_IDS = torch.tensor([3, 0, 2, 3, 1, 1, 0, 1 << 30])

DATA = {"shard": {"ids": ["data"]}}
STAGES = {"stages": {"axis": "stage", "layers": {"table": 0, "first": 0, "second": 1, "head": 1}}}
PLANS = {
    "one rank": {},
    "microbatches": {"microbatches": 2},
    "ranks": {"mesh": {"data": 2}, **DATA},
    "sharded weights": {"mesh": {"data": 2}, "fsdp": "data", **DATA},
    "stages": {"mesh": {"stage": 2}, "microbatches": 4, **STAGES},
    "stages of ranks": {"mesh": {"stage": 2, "data": 2}, "microbatches": 2, **STAGES, **DATA},
}


class Tied(torch.nn.Module):
    """Under stages, one stage receives the next value of the shared weight."""

    def __init__(self, skips):
        super().__init__()
        torch.manual_seed(0)
        self.table = torch.nn.Embedding(4, 8)
        self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
        if skips:
            self.second = sw.LayerDrop([self.second], p=0.3)
        self.head = torch.nn.Linear(8, 4, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return self.head(self.second(self.first(self.table(ids)).tanh())).square().mean()


def training(skips=False, **options):
    model = Tied(skips)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)
    step = sw.compile(model, (IDS,), optimizer=optimizer, clip_norm=1.0, seed=1, **options)
    return step, model, optimizer


def guards_on_device(step, folder):
    """Of each schedule in the step's bundle."""
    step.save(folder / "bundle")
    manifest = json.loads((folder / "bundle/manifest.json").read_text())["program"]
    return [
        action.get("on_device", False)
        for stage in manifest.get("stages", [manifest])
        for action in stage["schedule"]
        if action["do"] == "guard"
    ]


def train_between_failures(step, model, optimizer, reference):
    """A stale copy or count on any rank would show in the next loss."""

    def state():
        return copy.deepcopy([model.state_dict(), optimizer.state_dict()["state"]])

    with pytest.raises(sw.Error, match="out of range") as expected:
        reference(BAD_IDS)
    # The first call has memory that nothing has written.
    with pytest.raises(sw.Error, match="out of range"):
        step(BAD_IDS)
    for _ in range(3):
        assert_close(step(IDS), reference(IDS))
        before = state()
        with pytest.raises(sw.Error) as raised:
            step(BAD_IDS)
        assert str(raised.value) == str(expected.value)
        torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert_close(step(IDS), reference(IDS))


@pytest.mark.multigpu
@pytest.mark.parametrize("graphs", [False, True], ids=["eager", "graphs"])
@pytest.mark.parametrize("name", PLANS)
def test_a_failed_check_changes_no_state(name, graphs, tmp_path):
    step, *rest = training(target="cuda", runtime={"graphs": graphs}, **PLANS[name])
    assert set(guards_on_device(step, tmp_path)) == {True}
    train_between_failures(step, *rest, training()[0])


@pytest.mark.multigpu
@pytest.mark.parametrize("name", PLANS)
def test_a_step_is_one_replay_on_each_rank(name, journal):
    plan = PLANS[name]
    step, *_ = training(target="cuda", runtime={"graphs": True}, **plan)
    for _ in range(2):
        step(IDS)
    journal()
    step(IDS)
    assert len(journal("cuGraphLaunch")) == 2 ** len(plan.get("mesh", {}))


@pytest.mark.multigpu
@pytest.mark.parametrize(("microbatches", "on_device"), [(1, False), (4, True)])
def test_only_a_branch_after_the_guard_leaves_it_to_the_host(microbatches, on_device, tmp_path):
    # The guard follows the loop over microbatches, or without one the check of the tokens.
    plan = PLANS["stages"] | {"microbatches": microbatches}
    step, *rest = training(skips=True, target="cuda", runtime={"graphs": True}, **plan)
    assert guards_on_device(step, tmp_path) == [on_device] * 2
    train_between_failures(step, *rest, training(skips=True)[0])


@pytest.mark.multigpu
@pytest.mark.parametrize("bucket_bytes", [0, 256])
@pytest.mark.parametrize("name", ["ranks", "stages of ranks"])
def test_gathers_of_updated_parameters_come_after_the_check(name, bucket_bytes):
    plan = PLANS[name] | {"shard_optimizer": "data", "bucket_bytes": bucket_bytes}
    step, *rest = training(target="cuda", runtime={"graphs": True}, **plan)
    train_between_failures(step, *rest, training()[0])


def test_a_check_without_state_fails_from_one_replay(journal):
    model = Function(lambda m, ids: F.embedding(ids, m.table) @ m.table, table=torch.randn(4, 4))
    step = sw.compile(model, (IDS,), target="cuda")
    for _ in range(2):
        step(IDS)
    journal()
    with pytest.raises(sw.Error, match="out of range"):
        step(BAD_IDS)
    assert len(journal("cuGraphLaunch")) == 1
    assert_close(step(IDS), model(IDS).detach())
