"""What a user sees of the search: its plans give PyTorch's values, and it runs once."""

import copy
import json
import re
import sys
from pathlib import Path

import generating
import hugging_face
import perception
import pytest
import torch
import yaml
from support import (
    MPIRUN,
    assert_close,
    count_calls,
    on_meta,
    pytorch_gradients,
    tiny_gpt2,
    token_batch,
)
from torch import nn
from training_job import run

import shardwright as sw
from shardwright import cached_program, variants
from shardwright.native import compiler, runtime
from shardwright.searching import Found, may_search

# Arithmetic is so slow here that even a tiny model is worth splitting.
SLOW = {"preset": "h100", "flops": {"f32": 1e8}}
FOUR = {"devices": 4, "hardware": SLOW}


class Layers(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.h = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.extra = nn.Linear(width, width)
        self.uses_extra = False

    def forward(self, x, target=None):
        for layer in self.h:
            x = layer(x).tanh()
        x = self.extra(x) if self.uses_extra else x
        return x if target is None else (x - target).square().mean()


def pair(rows=8):
    return tuple(torch.randn(2, rows, 16))


@pytest.fixture
def searches(monkeypatch):
    """Gets the plan of each compile that has searched."""
    plans, shard = [], compiler.ShardedProgram.__init__

    def note(self, ir, plan, *args, **kwargs):
        shard(self, ir, plan, *args, **kwargs)
        keys, has_searched = json.loads(plan), "search" in json.loads(self.report("json"))
        assert may_search(keys) or not has_searched
        plans.extend([keys] * has_searched)

    monkeypatch.setattr(compiler.ShardedProgram, "__init__", note)
    return plans


class Training:
    """A compiled step beside PyTorch's loop."""

    def __init__(self, model, args, kwargs=None, **plan):
        self.model, self.twin = model, copy.deepcopy(model)
        ours, self.theirs = (
            torch.optim.SGD(x.parameters(), lr=0.05, momentum=0.9) for x in (model, self.twin)
        )
        self.step = sw.compile(model, args, kwargs, optimizer=ours, **plan)

    def check(self, *args, **kwargs):
        result = self.twin(*args, **kwargs)
        loss = getattr(result, "loss", result)
        self.theirs.zero_grad()
        loss.backward()
        self.theirs.step()
        assert_close(self.step(*args, **kwargs), loss.detach())
        assert_close(self.step.state_dict(), dict(self.twin.state_dict()))


@pytest.mark.parametrize(
    "make",
    [
        lambda: (tiny_gpt2(), token_batch),
        lambda: (hugging_face.tiny("llama"), hugging_face.padded_batch),
        lambda: (hugging_face.tiny("mixtral"), token_batch),
        lambda: perception.tiny("vit"),
    ],
    ids=["gpt2", "llama", "mixtral", "vit"],
)
def test_a_found_plan_trains_to_pytorchs_values(make):
    model, draw_batch = make()
    batch = draw_batch()
    training = Training(model, (), batch, **FOUR)
    for _ in range(2):
        training.check(**batch)
    report = training.step.report()
    assert torch.Size(report["mesh"].values()).numel() == 4
    assert report["collectives"]
    assert yaml.safe_load(report["search"]["plan"]).items() <= training.step.plan().items()


def test_plan_takes_a_meta_module_and_gives_keywords(monkeypatch, searches):
    unwanted = count_calls(monkeypatch, compiler.ShardedProgram, "write_bundle")
    unwanted += count_calls(monkeypatch, runtime.LoadedProgram, "__init__")
    model, batch = on_meta(Layers, 4096), (on_meta(torch.zeros, 2**16, 4096),) * 2
    optimizer = torch.optim.AdamW(model.parameters())
    given = {"hardware": "h100", "precision": torch.bfloat16, "clip_norm": 1.0}
    plan = sw.plan(model, batch, devices=64, optimizer=optimizer, **given)
    assert plan == yaml.safe_load(yaml.safe_dump(plan))
    assert plan.items() >= (given | {"precision": "bf16"}).items()
    assert plan.keys().isdisjoint({"devices", "optimizer", "grad"})
    assert ("auto" in plan) == ("spare" in plan["mesh"])
    assert sw.plan(model, batch, devices=64, optimizer=optimizer, **given) == plan

    step = sw.compile(model, batch, optimizer=optimizer, **plan)
    assert len(searches) == 1
    searched = sw.compile(model, batch, devices=64, optimizer=optimizer, **given)
    assert searched.plan() == step.plan() == plan
    report = searched.report()
    assert report["seconds"]["search"] > 0
    assert report.pop("search")["best"][0]["step_seconds"] == report["estimate"]["step_seconds"]
    assert report | {"seconds": 0} == step.report() | {"seconds": 0}
    assert not unwanted


@pytest.mark.parametrize(
    ("keys", "is_searched"),
    [
        ({}, False),
        ({"auto": True}, True),
        ({"mesh": {"a": 1}}, False),
        ({"mesh": {"a": 2}}, True),
        ({"mesh": {"a": 2}, "shard": {}, "fsdp": [], "stages": [], "recompute": False}, True),
        ({"mesh": {"a": 2}, "fsdp": "a"}, False),
        ({"mesh": {"a": 2}, "fsdp": "a", "auto": True}, True),
        ({"mesh": {"a": 2}, "auto": False}, False),
    ],
)
@pytest.mark.filterwarnings("ignore:.*idle")
def test_when_it_searches_and_what_it_is_told(searches, keys, is_searched):
    step = sw.compile(Layers(), pair(), grad=True, hardware=SLOW, **keys)
    told = keys | {"grad": True, "hardware": SLOW}
    assert searches == [told] * is_searched
    for key in keys.keys() & {"mesh", "fsdp", "stages", "recompute"}:
        assert step.plan()[key] == keys[key]


def test_local_inputs_are_split_only_on_request():
    keys = {"mesh": {"a": 2}, "hardware": SLOW, "inputs": "local"}
    unasked, asked = (sw.compile(Layers(), pair(512), auto=x, **keys) for x in (None, True))
    assert "search" in unasked.report()
    assert unasked.layout("x").sharding == ((), ())
    assert asked.layout("x").sharding == (("a",), ())


def test_one_search_serves_other_sizes_and_an_evaluation(searches):
    training = Training(model := Layers(), pair(), **FOUR)
    for rows in (8, 3, 11):
        training.check(*pair(rows))
    x = torch.randn(8, 16)
    evaluate = sw.compile(model, (x,), state=training.step, **FOUR)
    assert_close(evaluate(x), training.twin(x))
    assert len(searches) == 1
    for name in ("x", "h.0.weight"):
        assert evaluate.layout(name).sharding == training.step.layout(name).sharding


def test_no_key_that_the_search_chose_stops_a_later_call(monkeypatch):
    found = {
        "mesh": {"stage": 2, "data": 2},
        "stages": {"axis": "stage", "layers": {"h.0": 0, "h.1": 1}},
        "microbatches": 4,
        "shard": {"x": ["data", None], "target": ["data", None]},
        "shard_optimizer": "data",
        "recompute": ["h.0"],
    }
    monkeypatch.setattr(variants, "search_in_first", lambda *_: Found(found))
    training = Training(model := Layers(), pair(), devices=4)
    training.check(*pair())
    training.check(*pair(1))

    x = torch.randn(2, 16)
    evaluate = sw.compile(model, (x,), state=training.step)
    assert_close(evaluate(x), training.twin(x))
    assert [stage["layers"] for stage in evaluate.report()["stages"]] == [["h.0"], ["h.1"]]
    with pytest.warns(UserWarning) as notes:
        split = sw.compile(model, (x,), state=training.step, shard={"x": ["stage", None]})
    assert any("does not suit this call" in str(note.message) for note in notes)
    assert_close(split(x), training.twin(x))

    model.uses_extra = training.twin.uses_extra = True
    with pytest.warns(UserWarning) as notes:
        assert_close(evaluate(x), training.twin(x))
    assert any("'extra' is mapped to no stage" in str(note.message) for note in notes)


def test_a_second_start_neither_searches_nor_compiles(monkeypatch, searches):
    def start(lr):
        torch.manual_seed(0)
        model = Layers()
        step = sw.compile(model, pair(), optimizer=torch.optim.SGD(model.parameters(), lr), **FOUR)
        return step, [step(*pair(rows)).item() for rows in (8, 1)]

    first, losses = start(0.1)
    compiles = count_calls(monkeypatch, compiler.ShardedProgram, "__init__")
    second, again = start(0.2)
    assert (len(searches), compiles) == (1, [])
    assert (second.plan(), again[0]) == (first.plan(), losses[0])
    second(*pair())
    assert second.report()["seconds"]["search"] == 0


def test_a_cached_program_is_explained_by_its_own_plan(monkeypatch):
    model, batch = Layers(), pair()
    (first := sw.compile(model, batch, grad=True, **FOUR))(*batch)

    def find_another(ir, plan, *args, **kwargs):
        other = '{"mesh": {"other": 4}, "fsdp": "other", "grad": true}'
        return compiler.ShardedProgram(ir, other if "devices" in plan else plan, *args, **kwargs)

    monkeypatch.setattr(cached_program, "ShardedProgram", find_another)
    assert sw.compile(model, batch, grad=True, **FOUR).explain("x") == first.explain("x")


def test_a_parallelized_module_searches_at_its_first_call(monkeypatch, searches):
    plain = Layers()
    model = sw.parallelize(copy.deepcopy(plain), **FOUR)
    for rows in (8, 5):
        model.zero_grad()
        model(*(batch := pair(rows))).backward()
        expected = pytorch_gradients(plain, *batch)[1]
        for name, parameter in model.h.named_parameters("h"):
            assert_close(parameter.grad, expected[name])
    with torch.no_grad():
        assert_close(copy.deepcopy(model)(batch[0]), plain(batch[0]))
    compiles = count_calls(monkeypatch, compiler.ShardedProgram, "__init__")
    sw.parallelize(copy.deepcopy(plain), **FOUR)(*pair()).backward()
    assert (len(searches), compiles) == (1, [])


def test_a_parallelized_module_takes_the_keywords_of_plan(searches):
    plain, batch = Layers(), pair(512)
    plan = sw.plan(plain, batch, grad=True, stages=[], microbatches=1, **FOUR)
    assert_close(sw.parallelize(copy.deepcopy(plain), **plan)(*batch), plain(*batch))
    assert len(searches) == 1


def test_generation_searches_once(searches):
    ours, theirs = generating.twins(generating.tiny_llama(), devices=2, hardware=SLOW)
    generating.assert_generates_alike(ours, theirs, generating.prompts(2, 5), 3, num_beams=2)
    assert len(searches) == 1


def test_the_lines_of_a_comparison_give_the_searchs_plan():
    model, batch = on_meta(Layers, 1024), (on_meta(torch.zeros, 2**14, 1024),) * 2
    poor = {
        "mesh": {"a": 4},
        "shard": {"h.0.weight": [None, "a"]},
        "links": {"a": {"latency": 1}},
        "hardware": "h100",
    }
    text = sw.compile(model, batch, grad=True, **poor).compare()
    assert re.search(r"this one\n.* the search's \([\d.]+% less time\)", text)
    lines = text.partition("The lines to change\n")[2].splitlines()
    old, new = (yaml.safe_load("\n".join(x[2:] for x in lines if x[0] != c)) for c in "+-")
    assert old.items() <= poor.items()
    edited = {key: x for key, x in poor.items() if key not in old} | new
    assert edited == sw.plan(model, batch, grad=True, devices=4, hardware="h100")
    assert "Nothing to change" in sw.compile(model, batch, grad=True, **edited).compare()


def test_a_comparison_is_by_default_for_the_targets_hardware():
    step = sw.compile(Layers(), pair(), grad=True, mesh={"a": 2}, fsdp="a")
    assert re.match(r"On cpu, .*\n.*\n.* this one\n.* the search's", step.compare())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weights": "w.safetensors"}, "sw.plan takes no weights="),
        ({"devices": 2, "tp_plan": {"h.*": "colwise"}}, "tp_plan= needs a mesh="),
        ({"devices": 2, "mesh": {"a": 2}}, "keep one of them"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(sw.Error, match=message):
        sw.plan(Layers(), pair(), **keys)


def test_one_process_searches_for_a_job():
    result = run([*MPIRUN, "-n", "2", sys.executable, Path(__file__).with_name("searching_job.py")])
    assert result.returncode == 0, result.stderr
