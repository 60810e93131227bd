"""An error about a keyword of sw.compile names it, and cites no text that the user never saw."""

import re

import pytest
import torch

import shardwright as sw

ENDLESS = []
ENDLESS.append(ENDLESS)

# Keywords, on the mesh {"rows": 2} unless they give one, and where the error points.
MISTAKES = [
    ({"mesh": {"rows": 0}}, "mesh['rows']"),
    ({"mesh": {"rows": None}}, "mesh['rows']"),
    ({"mesh": {"rows": float("nan")}}, "mesh['rows']"),
    ({"mesh": {"rows": {2}}}, "mesh['rows']"),
    ({"mesh": {"rows": 2**40}}, "mesh['rows']"),
    ({"mesh": {"?": 2}}, "mesh['?']"),
    ({"mesh": {("a", "b"): 2}}, "mesh[('a', 'b')]"),
    ({"mesh": {"\ud800": 2}}, r"mesh['\ud800']"),
    ({"shard": {"0.weight": "rows"}}, "shard['0.weight']"),
    ({"shard": {"0.weight": ["rows"]}}, "shard['0.weight']"),
    ({"shard": {"0.weight": [None, "row"]}}, "shard['0.weight'][1]"),
    ({"shard": {"0.weight": ["rows", "rows"]}}, "shard['0.weight']"),
    ({"shard": {"0.weight": [["?", "rows"], None]}}, "shard['0.weight'][0][0]"),
    ({"shard": {"0.weight": {"dims": [], "priority": -1}}}, "shard['0.weight']['priority']"),
    ({"shard": {"*.wieght": ["rows", None]}}, "shard['*.wieght']"),
    ({"shard": {"0.bias": ["rows"], "*.bias": [None]}}, "shard['*.bias']"),
    ({"fsdp": "row"}, "fsdp"),
    ({"fsdp": ["rows", "row"]}, "fsdp[1]"),
    ({"stages": "row"}, "stages"),
    ({"stages": {"layers": "balanced"}}, "stages"),
    ({"stages": {"axis": "rows", "layers": {"0": 0, "[1-2]": 5}}}, "stages['layers']['[1-2]']"),
    ({"stages": {"axis": "rows", "layers": {"encoder": 0}}}, "stages['layers']['encoder']"),
    ({"regather": 3}, "regather"),
    ({"bucket_bytes": "2 TB"}, "bucket_bytes"),
    ({"frozen": ["0.bias", "head"], "grad": True}, "frozen[1]"),
    ({"frozen": ENDLESS}, "frozen" + "[0]" * 8),
    ({"recompute": ["head"], "grad": True}, "recompute[0]"),
    ({"clip_norm": -1, "grad": True}, "clip_norm"),
    ({"clip_norm": 1}, "clip_norm"),
    ({"grad": "perhaps"}, "grad"),
    ({"microbatches": 0}, "microbatches"),
    ({"precision": torch.int8}, "precision"),
    ({"precision": {"compute": "bf16", "reduce": "f16"}}, "precision['reduce']"),
    ({"seed": -1}, "seed"),
    ({"links": {"row": {"latency": 1}}}, "links['row']"),
    ({"links": {"rows": {"bandwidth": 0}}}, "links['rows']['bandwidth']"),
    ({"rules": "absent.rules"}, "rules"),
    ({"rules": {"nn.relu": "x(a) y(a)"}}, "rules['nn.relu']"),
    ({"rules": [{"nn.rleu": "x(...) -> y(...)"}]}, "rules[0]['nn.rleu']"),
    ({"strict": "very"}, "strict"),
    ({"budget": {"total_bytes_per_device": 1}, "auto": False}, "budget['total_bytes_per_device']"),
    ({"budget": {"bytes": 1}}, "budget['bytes']"),
    ({"forbid": ["all_reduse"]}, "forbid[0]"),
    ({"forbid": {"kind": "permute", "axes": ["row"]}}, "forbid['axes'][0]"),
    ({"forbid": ["all_reduce"], "shard": {"input": ["rows", None]}}, "forbid[0]"),
    ({"shards": {}}, "shards"),
    ({"auto": "perhaps"}, "auto"),
    ({"devices": 2}, "devices"),
    ({"devices": 0, "mesh": None}, "devices"),
    ({"devices": "all", "mesh": None}, "devices"),
    ({"devices": 2, "mesh": None, "auto": False}, "devices"),
    ({"hardware": "h1000"}, "hardware"),
]


def refusal(keywords):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(), torch.nn.Linear(4, 4))
    with pytest.raises(sw.Error) as raised:
        sw.compile(model, (torch.ones(2, 4),), loss=torch.sum, **{"mesh": {"rows": 2}} | keywords)
    assert not re.search(r"<plan>|<module>|^:\d", str(raised.value), re.MULTILINE)
    return str(raised.value)


@pytest.mark.parametrize(("keywords", "place"), MISTAKES, ids=[place for _, place in MISTAKES])
def test_an_error_points_at_the_entry(keywords, place):
    assert refusal(keywords).startswith(f"{place}: error: ")


def test_a_rule_that_does_not_fit_is_named_in_a_note():
    assert "\nrules['nn.relu']: note: " in refusal({"rules": {"nn.relu": "x(k) -> y(k)"}})


def test_an_error_about_the_whole_model_cites_no_line_of_its_ir():
    assert "microbatches" in refusal({"microbatches": 2**40, "grad": True})
