"""The report names idle axes and repeated arithmetic, and an idle axis is a warning."""

import pytest
import torch
from support import gpt2_plan, tiny_gpt2, token_batch
from torch import nn

import shardwright as sw

pytestmark = pytest.mark.filterwarnings("error:.*no tensor is split over")


class Blocks(nn.Module):
    """For each row, two blocks of 2 x 128 multiply-adds, a head of 512, and a trifle of 1."""

    def __init__(self):
        super().__init__()
        self.h = nn.ModuleList(
            nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8)) for _ in range(2)
        )
        self.head, self.trifle = nn.Linear(8, 64), nn.Linear(1, 1)

    def forward(self, x):
        for block in self.h:
            x = block(x)
        return self.head(x), self.trifle(x[:, :1])


def compile_blocks(mesh, shard, **plan):
    return sw.compile(Blocks(), (torch.randn(8, 8),), mesh=mesh, shard=shard, **plan)


@pytest.mark.parametrize(
    ("mesh", "axis", "idle"),
    [
        ({"data": 2, "model": 4}, "data", {"axis": "model", "size": 4}),
        ({"model": 8}, "model:(1)2", {"axis": "model:(2)4", "size": 4}),
        ({"model": 8}, "model:(4)2", {"axis": "model:(1)4", "size": 4}),
    ],
    ids=["whole", "minor part", "major part"],
)
def test_an_idle_axis_is_reported_and_warned_of(mesh, axis, idle):
    with pytest.warns(UserWarning, match=r"mesh\['model'\]: warning: .*'auto: true'") as warned:
        step = compile_blocks(mesh, {"x": [axis, None]})
    assert [f'"{idle["axis"]}", so its 4 devices' in str(x.message) for x in warned] == [True]
    assert step.report()["idle_axes"] == [idle]
    assert step.report()["repeated_arithmetic"] == []
    assert f"Idle axis {idle['axis']}: its 4 devices" in step.format_report()


def test_an_idle_axis_that_is_meant_is_only_reported():
    step = compile_blocks({"data": 2, "model": 4}, {"x": ["data", None]}, auto=False)
    assert step.report()["idle_axes"] == [{"axis": "model", "size": 4}]


def test_repeated_products_are_named_with_their_share():
    shard = {"x": ["data", None], "head.weight": ["model", None]}
    step = compile_blocks({"data": 2, "model": 4, "one": 1}, shard)
    report = step.report()
    assert report["idle_axes"] == []
    # Each device has 4 rows, and a quarter of the head.
    assert report["flops_per_device"] == 2 * 4 * (512 + 128 + 1)
    (each,) = report["repeated_arithmetic"]
    assert "test_waste.py:" in each.pop("location")
    assert each.pop("share") == pytest.approx(512 / 641)
    assert each == {"module": "h.*.*", "axes": ["model"], "group_size": 4}
    assert "Repeated arithmetic: 79.9% of the products" in step.format_report()
    assert "4 times, over model (in h.*.*)" in step.format_report()


def test_an_axis_that_only_stores_repeats_arithmetic():
    model = Blocks().h[0]
    optimizer = torch.optim.AdamW(model.parameters())
    plan = {"mesh": {"data": 2}, "shard_optimizer": "data", "shard": {"input": [None, None]}}
    step = sw.compile(model, (torch.randn(8, 8),), optimizer=optimizer, loss=torch.sum, **plan)
    assert step.report()["idle_axes"] == []
    assert sum(x["share"] for x in step.report()["repeated_arithmetic"]) > 0.4


def test_an_experts_plan_wastes_nothing():
    mesh = {"stage": 2, "data": 2, "model": 2}
    plan = gpt2_plan(mesh, stages="stage", microbatches=2, fsdp="data")
    report = sw.compile(tiny_gpt2(), (), token_batch(), grad=True, **plan).report()
    assert report["idle_axes"] == report["repeated_arithmetic"] == []


def test_replicas_are_not_idle():
    report = compile_blocks({"data": 2}, {"x": ["data", None]}, replicas={"axes": "data"}).report()
    assert report["idle_axes"] == report["repeated_arithmetic"] == []
