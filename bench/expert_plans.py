"""Training steps for which people have written plans: those of `examples/plans`, the strategies of
this benchmark, and published runs. The search and the estimate are both measured against them."""

import functools
import json
import runpy
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers
import yaml
from communication import STRATEGIES
from workload import Sizes, gpt2, llama, mixtral, step_flops, token_batch

import shardwright as sw

EXAMPLES = Path(__file__).parents[1] / "examples"

Plan = dict[str, Any]


@dataclass(frozen=True)
class Model:
    """A model with its batch. Cases with equal ones share a trace."""

    build: Callable[[Sizes], torch.nn.Module]
    sizes: Sizes
    # The names of the tokens and of their labels.
    inputs: tuple[str, str] = ("input_ids", "labels")

    def export(self, path: Path) -> None:
        with torch.device("meta"):
            batch = dict(zip(self.inputs, token_batch(self.sizes).values(), strict=True))
            module = self.build(self.sizes)
        sw.export(module, (), path, batch)


@dataclass(frozen=True)
class Expert:
    label: str
    plan: Plan
    # Of a step, as its authors measured it.
    published_seconds: float | None = None


@dataclass(frozen=True)
class Case:
    name: str
    model: Model
    devices: int
    # What the search may not choose: the hardware, the optimizer, the precision and the clipping.
    step: Plan
    experts: tuple[Expert, ...] = ()
    search_seconds_target: float | None = None

    def open_plan(self) -> Plan:
        return self.step | {"devices": self.devices}

    def expert_plan(self, expert: Expert) -> Plan:
        return self.step | expert.plan


def compile_report(model_file: Path, plan: Plan) -> dict[str, Any]:
    """The report for CUDA. If the compiler refuses, the error's `stderr` says why."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.json").write_text(json.dumps(plan))
        options = ["--target", "cuda", "--plan", "plan.json", "--report", "report.json"]
        command = ["spmd-compile", model_file.resolve(), *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        return json.loads(Path(folder, "report.json").read_text())


# The models.

LLAMA_1B = Sizes(22, 2048, 32, 32000, batch=16, length=2048, key_heads=4, hidden=5632)
LLAMA_8B = Sizes(32, 4096, 32, 128256, length=8192, key_heads=8, hidden=14336)
LLAMA_65B = Sizes(80, 8192, 64, 128000, batch=2048, length=2048, key_heads=64, hidden=22016)
LLAMA_70B = Sizes(80, 8192, 64, 128256, length=8192, key_heads=8, hidden=28672)
LLAMA_405B = Sizes(126, 16384, 128, 128256, key_heads=8, hidden=53248)

_gpt_without_dropout = functools.partial(gpt2, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)


def _small_gpt(_: Sizes) -> torch.nn.Module:
    return runpy.run_path(str(EXAMPLES / "small_gpt.py"))["SmallGpt"]()


def _bert_base(_: Sizes) -> torch.nn.Module:
    return transformers.BertForMaskedLM(transformers.BertConfig())


def _bart_large(_: Sizes) -> torch.nn.Module:
    return transformers.BartForConditionalGeneration(transformers.BartConfig(use_cache=False))


def _deepseek_v3(_: Sizes) -> torch.nn.Module:
    return transformers.DeepseekV3ForCausalLM(transformers.DeepseekV3Config(use_cache=False))


# The steps. A run that keeps bf16 weights and activations is `bf16`, which has no f32 copy of the
# weights. One whose FSDP keeps f32 weights is `compute: bf16`, whose residual stream is f32 too.

F32 = {"hardware": "h100", "optimizer": {"kind": "adamw"}}
BF16 = F32 | {"clip_norm": 1.0, "precision": "bf16"}
MIXED = F32 | {"clip_norm": 1.0, "precision": {"compute": "bf16"}}


def _read_example(path: str) -> Plan:
    return yaml.safe_load((EXAMPLES / path).read_text())


# The modules whose weight has its rows split, those with split columns, and the list of blocks.
_MEGATRON_SPLITS = {
    "gpt2": (["*.wte", "*.c_proj"], ["*.c_attn", "*.c_fc"], "transformer.h"),
    "llama": (
        ["*.embed_tokens", "lm_head", *(f"*.{x}_proj" for x in ("q", "k", "v", "gate", "up"))],
        ["*.o_proj", "*.down_proj"],
        "model.layers",
    ),
}


def _layout(
    family: str, sizes: Sizes, mesh: dict[str, int], *, split_sequence: bool = True, **keys: Any
) -> Plan:
    """Megatron's plan for "gpt2" or "llama", over whichever of the axes `data`, `stage`, `context`
    and `model` have more than one device. `split_sequence` is its sequence parallelism."""
    mesh = {axis: size for axis, size in mesh.items() if size > 1}

    def present(*axes: str) -> list[str] | None:
        return [axis for axis in axes if axis in mesh] or None

    shard = {"input_ids": [present("data"), present("context")]}
    if "model" in mesh:
        rows, columns, blocks = _MEGATRON_SPLITS[family]
        shard |= {f"{name}.weight": ["model", None] for name in rows}
        shard |= {f"{name}.weight": [None, "model"] for name in columns}
        if split_sequence:
            # The weights' splits spread first, so this takes only what they leave whole.
            dims = [present("data"), present("context", "model"), None]
            shard[f"{blocks}.[0-{sizes.layers - 1}]"] = {"dims": dims, "priority": 1}
    stages = {"stages": "stage"} if "stage" in mesh else {}
    return {"mesh": mesh, "shard": shard, **stages, **keys}


def _example_cases() -> list[Case]:
    def case(name: str, model: Model, step: Plan, target: float | None = None) -> Case:
        plan = _read_example(f"plans/{name}.yaml")
        devices = torch.Size(plan["mesh"].values()).numel()
        return Case(name, model, devices, step, (Expert(f"{name}.yaml", plan),), target)

    small = Model(_small_gpt, Sizes(vocabulary=256, length=32), ("tokens", "targets"))
    # A quarter of the layers, since the state of all would not fit on the plan's 8 devices.
    mixtral_8x7b = replace(LLAMA_8B, layers=8, vocabulary=32000, length=4096)
    return [
        case("small_gpt", small, F32),
        case("gpt2_megatron", Model(gpt2, Sizes()), MIXED),
        case("bert_megatron", Model(_bert_base, Sizes(batch=64, length=512)), MIXED),
        case("bart_megatron", Model(_bart_large, Sizes(batch=32, length=512)), MIXED),
        case("llama_megatron", Model(llama, LLAMA_1B), MIXED),
        case("mixtral_experts", Model(mixtral, mixtral_8x7b), MIXED),
        case("llama_70b", Model(llama, replace(LLAMA_70B, batch=256, length=4096)), MIXED),
        case("deepseek_v3", Model(_deepseek_v3, Sizes(batch=4096, length=4096)), MIXED, 5),
    ]


def _strategy_cases() -> list[Case]:
    experts: dict[int, list[Expert]] = {}
    for strategy in STRATEGIES:
        expert = Expert(str(strategy), strategy.plan())
        experts.setdefault(strategy.data * strategy.model, []).append(expert)
    model = Model(gpt2, Sizes())
    return [Case(f"gpt2_on_{n}", model, n, F32, tuple(plans)) for n, plans in experts.items()]


def sweep_case(
    name: str, sizes: Sizes, devices: int, seconds: dict[tuple[int, int, int], float]
) -> Case:
    """A sweep of Hagemann and others, arXiv 2311.05610, without recomputation or sequence
    parallelism. `seconds` is by a microbatch's sequences, TP and PP. Assumed are the batch, the
    vocabulary, optimizer state split over `data`, and the order of the axes."""
    experts = []
    for (rows, model, stage), taken in seconds.items():
        data = devices // (model * stage)
        plan = _layout(
            "llama",
            sizes,
            {"stage": stage, "data": data, "model": model},
            split_sequence=False,
            microbatches=sizes.batch // (data * rows),
            **({"shard_optimizer": "data"} if data > 1 else {}),
        )
        experts.append(Expert(f"microbatch {rows}, TP {model}, PP {stage}", plan, taken))
    step = BF16 | {"hardware": _read_example("hardware/a100_sweep.yaml")}
    return Case(name, Model(llama, sizes), devices, step, tuple(experts))


def _sweep_case() -> Case:
    seconds = {
        (1, 2, 8): 152.65,
        (2, 4, 4): 158.74,
        (4, 8, 4): 166.49,
        (4, 8, 8): 167.70,
        (2, 4, 8): 168.70,
        (1, 4, 2): 169.39,
        (1, 4, 4): 172.11,
        (1, 4, 8): 179.78,
        (2, 8, 2): 193.69,
        (2, 8, 4): 202.20,
        (1, 8, 2): 207.26,
        (1, 8, 4): 220.27,
        (2, 8, 8): 223.09,
        (1, 8, 8): 233.00,
    }
    return sweep_case("llama_65b_sweep", LLAMA_65B, 64, seconds)


def _megatron_cases() -> list[Case]:
    """Megatron-LM's README. Assumed are microbatches of one sequence, no dropout, sequence
    parallelism, the distributed optimizer, Megatron's order of axes, and FLOPs that count the whole
    square of attention's scores. Its pipelines may be interleaved, which ours cannot be."""
    cases = []
    for name, width, layers, heads, model, stage, batch, rate in (
        ("1.7b", 2048, 24, 16, 1, 1, 192, 408.8e12),
        ("7.1b", 4096, 30, 32, 2, 1, 192, 465.9e12),
        ("32b", 7168, 48, 56, 8, 1, 192, 459.6e12),
        ("70b", 8192, 84, 64, 8, 2, 384, 419.7e12),
        ("177b", 12288, 96, 96, 8, 6, 1152, 432.8e12),
    ):
        sizes = Sizes(layers, width, heads, 131072, batch, 4096)
        mesh, devices = {"stage": stage, "data": 48, "model": model}, stage * 48 * model
        plan = _layout("gpt2", sizes, mesh, microbatches=batch // 48, shard_optimizer="data")
        expert = Expert(f"TP {model}, PP {stage}", plan, step_flops(sizes) / (rate * devices))
        gpt = Model(_gpt_without_dropout, sizes)
        cases.append(Case(f"megatron_{name}", gpt, devices, BF16, (expert,)))
    return cases


def _llama_405b_cases() -> list[Case]:
    """arXiv 2407.21783, table 4. Assumed are microbatches of one sequence, sequence parallelism,
    and FLOPs that count half the square of attention's scores. Its pipeline was interleaved."""
    cases = []
    for name, context, data, length, rate in (
        ("8k_devices", 1, 64, 8192, 430e12),
        ("16k_devices", 1, 128, 8192, 400e12),
        ("long", 16, 8, 131072, 380e12),
    ):
        sizes = replace(LLAMA_405B, batch=2**24 // length, length=length)
        mesh = {"data": data, "stage": 16, "context": context, "model": 8}
        devices = data * 16 * context * 8
        fsdp = ["data", "context"] if context > 1 else "data"
        plan = _layout(
            "llama", sizes, mesh, microbatches=sizes.batch // data, fsdp=fsdp, regather=False
        )
        flops = step_flops(replace(sizes, batch=2 * sizes.batch, length=length // 2))
        expert = Expert(f"TP 8, CP {context}, PP 16, DP {data}", plan, flops / (rate * devices))
        cases.append(Case(f"llama_405b_{name}", Model(llama, sizes), devices, MIXED, (expert,), 5))
    return cases


def _torchtitan_cases() -> list[Case]:
    """Its selective recomputation repeats every other product. The MLPs of 22 layers, which are
    recomputed here instead, have the same arithmetic."""
    step = MIXED | {"hardware": {"preset": "h100", "memory": "96 GB"}}
    selective = ["model.layers.[0-21].mlp"]
    cases = []
    for name, shape, data, model, rows, recompute, tokens_per_second in (
        ("8b_on_8", LLAMA_8B, 8, 1, 2, selective, 6667),
        ("8b_on_128", LLAMA_8B, 128, 1, 2, selective, 6514),
        ("70b", LLAMA_70B, 32, 8, 16, True, 597),
    ):
        sizes, devices = replace(shape, batch=data * rows), data * model
        mesh = {"data": data, "model": model}
        plan = _layout("llama", sizes, mesh, fsdp="data", recompute=recompute)
        seconds = sizes.batch * sizes.length / (tokens_per_second * devices)
        expert = Expert(f"FSDP {data}, TP {model}", plan, seconds)
        cases.append(Case(f"torchtitan_{name}", Model(llama, sizes), devices, step, (expert,)))
    return cases


def _llama_8b_case() -> Case:
    """It is here for the search's time, and has no expert."""
    model = Model(llama, replace(LLAMA_8B, batch=256))
    return Case("llama_8b_on_64", model, 64, MIXED, search_seconds_target=1)


CASES = {
    case.name: case
    for case in (
        *_example_cases(),
        *_strategy_cases(),
        _sweep_case(),
        *_megatron_cases(),
        *_llama_405b_cases(),
        *_torchtitan_cases(),
        _llama_8b_case(),
    )
}
