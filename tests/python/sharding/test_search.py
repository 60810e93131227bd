"""What the search chooses, what it leaves as it was given, and stages that are cut for memory."""

import json
import re
import subprocess

import pytest
import torch
import transformers
import yaml
from support import assert_gradients_match
from torch import nn
from zero_bubble import Stack

import shardwright as sw

STEP = {"optimizer": {"kind": "adamw"}, "precision": {"compute": "bf16"}}
TENSOR_PARALLEL = {
    "*.embed_tokens.weight": ["model", None],
    "*.q_proj.weight": ["model", None],
    "*.gate_proj.weight": ["model", None],
    "lm_head.weight": ["model", None],
}


def export_llama(path, layers, batch, length):
    config = transformers.LlamaConfig(
        vocab_size=32000, num_hidden_layers=layers, num_key_value_heads=8, use_cache=False
    )
    with torch.device("meta"):
        model, ids = transformers.LlamaForCausalLM(config), torch.empty(batch, length).long()
    sw.export(model, (ids,), path, {"labels": ids})
    return path


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Eight of Llama 7B's layers."""
    return export_llama(tmp_path_factory.mktemp("search") / "llama.mlir", 8, 64, 2048)


def run(model, *flags, **plan):
    path = model.with_name("plan.json")
    path.write_text(json.dumps({"hardware": "h100"} | plan))
    command = ["spmd-compile", model, "--plan", path, "--target", "cuda", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def find(model, **plan):
    """The report, and the plan that was found."""
    report, found = model.with_name("report.json"), model.with_name("found.yaml")
    done = run(model, "--report", report, "--write-plan", found, **plan)
    assert done.returncode == 0, done.stderr
    return json.loads(report.read_text()), yaml.safe_load(found.read_text())


def with_memory(gigabytes):
    return {"hardware": {"preset": "h100", "memory": gigabytes * 10**9}}


def seconds(report):
    return report["estimate"]["step_seconds"]


def test_less_memory_costs_time_and_each_plan_fits(llama):
    times = []
    for gigabytes in (80, 12, 6):
        report, _ = find(llama, devices=8, **STEP, **with_memory(gigabytes))
        assert report["total_bytes_per_device"] <= gigabytes * 1e9
        times.append(seconds(report))
    assert times[0] < times[1] < times[2] < 2 * times[0]


def test_it_is_deterministic(llama):
    (first, plan), (second, again) = (find(llama, devices=24, **STEP) for _ in range(2))
    assert (plan, first["search"]) == (again, second["search"])
    assert len(plan["shard"]) <= 5


def test_the_devices_that_the_error_names_do(llama):
    done = run(llama, devices=2, **STEP, **with_memory(5))
    assert re.search(
        r"plan.json:1:\d+: error: no plan fits in the 5.00 GB of each of 2 devices; "
        r"the least found is 1\d\.\d GB, with ",
        done.stderr,
    )
    enough = int(re.search(r"(\d+) devices would do", done.stderr)[1])
    report, _ = find(llama, devices=enough, **STEP, **with_memory(5))
    assert report["total_bytes_per_device"] <= 5e9
    assert run(llama, devices=enough // 2, **STEP, **with_memory(5)).returncode == 1


@pytest.mark.parametrize(
    "given",
    [
        {"devices": 8, "fsdp": [], "stages": [], "shard_optimizer": [], "microbatches": 4},
        {"devices": 8, "stages": "pipe", "recompute": True},
        {"devices": 8, "fsdp": "rows", "regather": False, "recompute": False},
        {"mesh": {"model": 2, "x": 4}, "shard": TENSOR_PARALLEL, "auto": True},
        {"devices": 8, "shard": {"input_ids": ["rows", None]}},
    ],
    ids=lambda given: "-".join(given),
)
def test_what_is_given_stays(llama, given):
    report, found = find(llama, **given, **STEP, **with_memory(24))
    assert report["total_bytes_per_device"] <= 24e9
    assert not report["idle_axes"]
    for key, value in given.items():
        if key == "shard":
            assert found[key].items() >= value.items()
        elif key == "stages" and value:
            assert found[key]["axis"] == value
        elif key not in ("devices", "auto"):
            assert found[key] == value


def test_the_plans_limits_are_kept(llama):
    budget = {"bytes_sent_per_device": "4 GB", "temporary_bytes_per_device": "20 GB"}
    report, _ = find(llama, devices=8, budget=budget, forbid=["all_gather"], **STEP)
    assert report["bytes_sent_per_device"] <= 4e9
    assert report["temporary_bytes_per_device"] <= 20e9
    assert all(collective["kind"] != "all_gather" for collective in report["collectives"])
    assert not report["idle_axes"]


def test_a_slow_network_leaves_the_second_node_spare(llama):
    slow = {"hardware": {"across_nodes": {"bandwidth": 1e7}}}
    one, _ = find(llama, devices=8, **STEP, **slow)
    two, found = find(llama, devices=16, **STEP, **slow)
    assert seconds(two) == pytest.approx(seconds(one))
    assert (found["mesh"]["spare"], found["auto"]) == (2, False)


def test_only_stages_train_without_an_all_reduce(llama):
    _, found = find(llama, devices=4, forbid=["all_reduce"], **STEP)
    assert found["mesh"] == {"stage": 4}


@pytest.mark.parametrize("flag", ["--write-plan", "--report"])
def test_a_file_that_the_plan_names_is_not_overwritten(llama, flag):
    cluster = llama.with_name("cluster.yaml")
    cluster.write_text("preset: a100\n")
    done = run(llama, flag, cluster, hardware="cluster.yaml")
    assert "it is one of the inputs" in done.stderr
    assert cluster.read_text() == "preset: a100\n"


def test_one_long_sequence_is_split(tmp_path):
    model = export_llama(tmp_path / "long.mlir", 2, 1, 131072)
    report, found = find(model, devices=32, **STEP)
    assert found["mesh"]["sequence"] >= 4
    alone, _ = find(model, **STEP)
    assert seconds(report) < seconds(alone) / 20


def test_a_users_op_takes_part_by_its_rule_whatever_the_names(tmp_path):
    """The product's weights outweigh its rows, and its own body is never looked into."""
    (tmp_path / "dense.mlir").write_text(
        """func.func @dense(%x: tensor<2x3xf32>, %w: tensor<3x5xf32>) -> tensor<2x5xf32> {
          %y = nn.matmul %x, %w : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
          return %y : tensor<2x5xf32>
        }"""
    )
    model = tmp_path / "model.mlir"
    model.write_text(
        """!x = tensor<2x4096xf32>
        !h = tensor<2x65536xf32>
        !up = tensor<4096x65536xf32>
        !down = tensor<65536x4096xf32>
        func.func @main(%x: !x, %apple: !up {spmd.name = "apple", spmd.role = "parameter"},
                        %pear: !down {spmd.name = "pear", spmd.role = "parameter"}) -> !x {
          %0 = "acme.dense"(%x, %apple) : (!x, !up) -> !h
          %1 = nn.relu %0 : (!h) -> !h
          %2 = "acme.dense"(%1, %pear) : (!h, !down) -> !x
          return %2 : !x
        }"""
    )
    (tmp_path / "dense.rules").write_text(
        "acme.dense x(m k), w(k n) -> y(m n) reduce sum k; product m k n\n"
        "acme.dense body dense.mlir\n"
    )
    report, _ = find(model, devices=4, rules="dense.rules")
    shapes = {tensor["name"]: tensor["local_shape"] for tensor in report["tensors"]}
    assert (shapes["apple"], shapes["pear"]) == ([4096, 16384], [16384, 4096])


@pytest.mark.parametrize("hidden", [8192, 32768])
def test_the_entries_of_one_list_may_split_differently(tmp_path, hidden):
    with torch.device("meta"):
        layers = [nn.Linear(8192, hidden), nn.ReLU(), nn.Linear(hidden, 8192), nn.ReLU()]
        sw.export(nn.Sequential(*layers), (torch.empty(16, 8192),), tmp_path / "mlp.mlir")
    megatron = {"mesh": {"model": 4}, "shard": {"0.weight": ["model", None]}}
    by_hand, _ = find(tmp_path / "mlp.mlir", **megatron)
    found, _ = find(tmp_path / "mlp.mlir", devices=4)
    assert seconds(found) <= seconds(by_hand)


def test_limits_that_only_the_unsplit_plan_keeps(tmp_path):
    sw.export(Stack(3, 8), (torch.randn(10, 8),), tmp_path / "stack.mlir")
    step = {"mesh": {"x": 4}, "grad": True}
    whole, _ = find(tmp_path / "stack.mlir", auto=False, **step)
    budget = {key: whole[key] for key in ("bytes_sent_per_device", "temporary_bytes_per_device")}
    report, _ = find(tmp_path / "stack.mlir", budget=budget, **step)
    assert report["bytes_sent_per_device"] == 0


def test_stages_are_cut_for_memory_only_if_they_would_not_fit(llama):
    plan = STEP | {"mesh": {"stage": 3}, "stages": "stage", "microbatches": 8}
    even, _ = find(llama, **plan)
    limit = 0.9 * even["total_bytes_per_device"]
    lean, _ = find(llama, **plan, **with_memory(limit / 1e9))
    assert lean["total_bytes_per_device"] <= limit
    assert "search" not in lean
    assert lean["stages"][0]["flops_per_device"] < even["stages"][0]["flops_per_device"]
    hopeless, _ = find(llama, **plan, **with_memory(1))
    assert hopeless["stages"] == even["stages"]


def test_stages_cut_for_memory_give_the_one_device_gradients():
    model, x = Stack(8, 32, expansion=4), torch.randn(1024, 32)
    plan = {"mesh": {"stage": 4}, "stages": "stage", "microbatches": 4}
    even = sw.compile(model, (x,), grad=True, **plan).report()
    budget = {"total_bytes_per_device": int(0.9 * even["total_bytes_per_device"])}
    lean = assert_gradients_match(model, (x,), budget=budget, **plan).report()
    assert lean["total_bytes_per_device"] <= budget["total_bytes_per_device"]


class Unnumbered(nn.Module):
    def __init__(self):
        super().__init__()
        for name in "abcdef":
            self.add_module(name, nn.Sequential(nn.Linear(24, 96), nn.GELU(), nn.Linear(96, 24)))

    def forward(self, x):
        for layer in self.children():
            x = x + layer(x)
        return x.square().mean()


@pytest.mark.parametrize("rows", [1, 7, 64])
@pytest.mark.parametrize("bandwidth", [1e5, 1e9])
def test_whatever_the_rates_lead_to_gives_pytorchs_gradients(rows, bandwidth):
    torch.manual_seed(0)
    link = {"bandwidth": bandwidth, "latency": 0}
    hardware = {"preset": "h100", "flops": {"f32": 1e7}, "within_node": link}
    x = torch.randn(rows, 5, 24)
    assert_gradients_match(Unnumbered(), (x,), devices=4, hardware=hardware)
