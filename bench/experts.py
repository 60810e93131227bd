"""What large mixtures of experts cost, from the reports of meta modules."""

import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
import yaml
from table import Table, against

import shardwright as sw

DEVICES, TOKENS, BYTES = 8, 2048, 2

MIXTURES = {
    "Mixtral 8x7B": transformers.MixtralConfig(),
    "Qwen3-30B-A3B": transformers.Qwen3MoeConfig(head_dim=128),
}


class _Layer(torch.nn.Module):
    """A model's first layer, or only its mixture and the norm before that, with a loss."""

    def __init__(self, config: transformers.PreTrainedConfig, *, has_attention: bool):
        super().__init__()
        config = type(config).from_dict(config.to_dict(), num_hidden_layers=1, use_cache=False)
        model = transformers.AutoModel.from_config(config, dtype=torch.bfloat16)
        model.embed_tokens = None
        layer, self.has_attention = model.layers[0], has_attention
        mixture = torch.nn.Sequential(layer.post_attention_layernorm, layer.mlp)
        self.part = model if has_attention else mixture

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.part(inputs_embeds=x).last_hidden_state if self.has_attention else self.part(x)
        return y.float().square().mean()


def report_layer(
    config: transformers.PreTrainedConfig, *, has_attention: bool = False
) -> dict[str, Any]:
    with torch.device("meta"):
        layer = _Layer(config, has_attention=has_attention)
        x = torch.empty(DEVICES, TOKENS, config.hidden_size, dtype=torch.bfloat16)
    shard = dict.fromkeys(("x", "*.experts.*"), ("data", None, None))
    return sw.compile(layer, (x,), grad=True, mesh={"data": DEVICES}, shard=shard).report()


def count_share(config: transformers.PreTrainedConfig) -> int:
    """The FLOPs of a device's tokens in their experts' three matrices, forward and backward."""
    inner = getattr(config, "moe_intermediate_size", config.intermediate_size)
    return 3 * 2 * TOKENS * config.num_experts_per_tok * 3 * config.hidden_size * inner


def count_least_bytes(config: transformers.PreTrainedConfig) -> float:
    """By all-to-alls, or by gathers and reduce-scatters, forward and backward."""
    copies = min(config.num_experts_per_tok / DEVICES, 1) * (DEVICES - 1)
    return 2 * 2 * TOKENS * config.hidden_size * BYTES * copies


def shares_and_bytes() -> None:
    table = Table(
        f"One layer's forward and backward pass in bf16, on {DEVICES} devices with {TOKENS} tokens "
        "each.\nArithmetic and bytes are the mixture's, router included; their targets are 1.05.\n"
        "Temporaries are those of the worst routing, with attention; their target is 6 GB.",
        ["", "Flops / share", "Sent MB", "Sent / formula", "Worst flops", "Worst sent", "Temp. GB"],
        first_width=16,
    )
    for name, config in MIXTURES.items():
        report, whole = report_layer(config), report_layer(config, has_attention=True)
        flops, sent = report["flops_per_device"], report["bytes_sent_per_device"]
        table.add(
            name,
            against(flops / count_share(config), 1.05),
            f"{sent / 1e6:.1f}",
            against(sent / count_least_bytes(config), 1.05),
            f"{report['worst_routing']['flops_per_device'] / flops:.2f}x",
            f"{report['worst_routing']['bytes_sent_per_device'] / sent:.2f}x",
            against(whole["temporary_bytes_per_device"] / 1e9, 6),
        )
    print()


def deepseek_v3() -> None:
    plan = yaml.safe_load(
        (Path(__file__).parents[1] / "examples/plans/deepseek_v3.yaml").read_text()
    )
    start = time.perf_counter()
    with torch.device("meta"):
        model = transformers.DeepseekV3ForCausalLM(transformers.DeepseekV3Config(use_cache=False))
        ids = torch.empty(4096, 4096, dtype=torch.long)
    optimizer = torch.optim.AdamW(model.parameters())
    step = sw.compile(model, (ids,), {"labels": ids}, optimizer=optimizer, clip_norm=1.0, **plan)
    report, seconds = step.report(), time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        step.save(Path(folder, "bundle"))
    with_code = time.perf_counter() - start
    table = Table(
        f"DeepSeek-V3's AdamW step, {sum(x.numel() for x in model.parameters()) / 1e9:.0f} billion "
        f"parameters, {ids.shape[0]} sequences of {ids.shape[1]}, for {plan['mesh']}",
        ["", "Value"],
    )
    for phase, taken in report["seconds"].items():
        table.add(f"Phase '{phase}', s", f"{taken:.1f}")
    table.add("In all, to the report, s", f"{seconds:.1f}")
    table.add("In all, to the bundle for the CPU, s", f"{with_code:.1f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    table.add("Peak memory of this process, GiB", f"{peak / 2**20:.2f}")
    table.add("Sent by a device, GB", f"{report['bytes_sent_per_device'] / 1e9:.1f}")
    table.add("Memory of a device, GB", f"{report['total_bytes_per_device'] / 1e9:.1f}")
    print()
