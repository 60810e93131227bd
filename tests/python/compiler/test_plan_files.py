"""A plan means the same in every style that YAML and JSON writers produce."""

import json
import random

import pytest
import yaml

import shardwright as sw
from shardwright.native.compiler import ShardedProgram

NAMES = ["größe.😀", "a: b #c", "null", "x" * 1500, "q\"'\\/", "-", "[0]", "tab\there"]


def shard(text):
    spelled = ["".join(f"\\{byte:02X}" for byte in name.encode()) for name in NAMES]
    arguments = [f'%a{i}: tensor<4x6xf32> {{spmd.name = "{s}"}}' for i, s in enumerate(spelled)]
    model = f"func.func @main({', '.join(arguments)}) -> tensor<4x6xf32> {{"
    model += "return %a0 : tensor<4x6xf32> }"
    return ShardedProgram(model, text, "cpu", "", quiet=True)


def report(text):
    parts = json.loads(shard(text).report("json"))
    return parts["mesh"], parts["tensors"]


def write_json(plan, choose):
    def gap():
        return "".join(choose.choices(" \t\n", k=choose.randrange(3)))

    text = json.dumps(
        plan,
        indent=choose.choice([None, 0, 2, "\t"]),
        separators=(f"{gap()},{gap()}", f"{gap()}:{gap()}"),
        ensure_ascii=choose.random() < 0.5,
    )
    return gap() + text + gap()


def write_yaml(plan, choose):
    return yaml.safe_dump(
        plan,
        default_flow_style=choose.choice([None, False, True]),
        indent=choose.choice([2, 4]),
        width=choose.choice([10, 80]),
        allow_unicode=choose.random() < 0.5,
        explicit_start=choose.random() < 0.5,
        sort_keys=False,
    )


@pytest.mark.parametrize("write", [write_json, write_yaml])
def test_a_plan_means_the_same_in_every_style(write):
    choose = random.Random(0)
    shardings = [["rows", None], [None, "columns"], [["rows", "columns"], "?"]]
    for _ in range(100):
        shard = {name: choose.choice(shardings) for name in choose.sample(NAMES, 4)}
        plan = {"mesh": {"rows": 2, "columns": 2}, "shard": shard, "strict": True}
        text = write(plan, choose).replace("\n", choose.choice(["\n", "\r\n"]))
        assert report(choose.choice(["", "\ufeff"]) + text) == report(json.dumps(plan)), text


@pytest.mark.parametrize(("form", "load"), [("yaml", yaml.safe_load), ("json", json.loads)])
def test_a_written_plan_keeps_any_text(form, load):
    choose = random.Random(0)
    odd = [*NAMES, "no", "None", "~", "1e3", "007", "a\nb", " a", "\x7f\x85\u2028\ufeff", "&a"]
    for _ in range(30):
        a, b = choose.sample(odd, 2)
        shardings = [[a, None], [None, b], [[a, b], "?"], {"dims": [[b, "?"], a], "priority": 2}]
        entries = {name: choose.choice(shardings) for name in choose.sample(NAMES, 4)}
        plan = {"mesh": {a: 2, b: 3}, "shard": entries, "links": {b: {"latency": 0.5}}}
        written = shard(json.dumps(plan)).plan(form)
        assert load(written) == plan, written
        assert report(written) == report(json.dumps(plan))


def test_a_flood_of_brackets_is_refused_before_it_is_parsed():
    with pytest.raises(sw.Error, match="holds more than 1048576 values"):
        report("[" * 2**21)
