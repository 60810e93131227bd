"""The models that are measured, and their plans."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
import transformers

import shardwright as sw


@dataclass(frozen=True)
class Sizes:
    layers: int = 12
    width: int = 768
    heads: int = 12
    vocabulary: int = 50304
    batch: int = 8
    length: int = 1024
    # Of Llama and Mixtral alone.
    key_heads: int = 0
    hidden: int = 0


TIMED_GPT2 = Sizes(vocabulary=50257, batch=4, length=128)
LLAMA = Sizes(layers=6, width=512, heads=8, vocabulary=32000, batch=1, key_heads=4, hidden=1408)
# Each layer has 8 experts of this `hidden` width, of which a token chooses 2.
MIXTURE = Sizes(
    layers=4, width=512, heads=8, vocabulary=8000, batch=4, length=256, key_heads=4, hidden=1024
)
# The shape of SmolLM2-135M, whose embedding is tied.
DECODER = Sizes(layers=30, width=576, heads=9, vocabulary=49152, batch=1, key_heads=3, hidden=1536)


@dataclass(frozen=True)
class Strategy:
    """Megatron's plan over `model`, and the batch over `data`."""

    data: int = 1
    model: int = 1
    # Which of a weight's dimensions `data` splits: "chosen" by the compiler, "first" or "width".
    fsdp: str | None = None
    regather: bool = True

    def __str__(self) -> str:
        axes = [f"{axis}={size}" for axis, size in self.mesh().items()]
        fsdp = [f"FSDP on {self.fsdp}", "twice" if self.regather else "once"] if self.fsdp else []
        return ", ".join(axes + fsdp) or "one rank"

    def mesh(self) -> dict[str, int]:
        return {axis: n for axis, n in (("data", self.data), ("model", self.model)) if n > 1}

    def plan(self) -> dict[str, Any]:
        if not self.mesh():
            return {}
        model = ["model"] if self.model > 1 else []
        shard: dict[str, Any] = {"input_ids": ["data" if self.data > 1 else None, None]}
        # Each weight's Megatron axes, and the dimension that has the model's width.
        weights = {
            "*.wte.weight": ([model, []], 1),
            "*.wpe.weight": ([[], []], 1),
            "*.c_attn.weight": ([[], model], 0),
            "*.c_fc.weight": ([[], model], 0),
            "*.c_proj.weight": ([model, []], 1),
        }
        for pattern, (dims, width_dim) in weights.items():
            if self.fsdp in ("first", "width"):
                split = 0 if self.fsdp == "first" else width_dim
                dims[split] = [*dims[split], "data"]
            if any(dims):
                shard[pattern] = [axes or None for axes in dims]
        fsdp = {"fsdp": "data", "regather": self.regather} if self.fsdp else {}
        return {"mesh": self.mesh(), "shard": shard, **fsdp}


def gpt2(sizes: Sizes, **settings: Any) -> transformers.GPT2LMHeadModel:
    """Hugging Face's model, in training mode and by default with dropout 0.1."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_layer=sizes.layers,
        n_embd=sizes.width,
        n_head=sizes.heads,
        n_positions=max(sizes.length, 1024),
        vocab_size=sizes.vocabulary,
        use_cache=False,
        **settings,
    )
    return transformers.GPT2LMHeadModel(config).train()


def _decoder(kind: Any, sizes: Sizes, **settings: Any) -> transformers.PreTrainedModel:
    torch.manual_seed(0)
    config = kind.config_class(
        num_hidden_layers=sizes.layers,
        hidden_size=sizes.width,
        intermediate_size=sizes.hidden,
        num_attention_heads=sizes.heads,
        num_key_value_heads=sizes.key_heads,
        vocab_size=sizes.vocabulary,
        **{"use_cache": False} | settings,
    )
    return kind(config).train()


llama = functools.partial(_decoder, transformers.LlamaForCausalLM)
mixtral = functools.partial(_decoder, transformers.MixtralForCausalLM)


def token_batch(sizes: Sizes) -> dict[str, torch.Tensor]:
    ids = torch.randint(sizes.vocabulary, (sizes.batch, sizes.length))
    return {"input_ids": ids, "labels": ids}


def step_flops(sizes: Sizes) -> int:
    """Of the products in a training step, with the whole square of attention's scores."""
    if sizes.hidden:
        weights = 2 * (1 + sizes.key_heads / sizes.heads) * sizes.width + 3 * sizes.hidden
    else:
        weights = 12 * sizes.width
    per_token = (weights + 2 * sizes.length) * sizes.layers + sizes.vocabulary
    return round(6 * sizes.batch * sizes.length * sizes.width * per_token)


def gpt2_on_meta(sizes: Sizes) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    with torch.device("meta"):
        return gpt2(sizes), token_batch(sizes)


def compile_step(sizes: Sizes, strategy: Strategy) -> sw.Step:
    model, batch = gpt2_on_meta(sizes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    return sw.compile(model, (), batch, optimizer=optimizer, **strategy.plan())


def expert_bytes(sizes: Sizes, strategy: Strategy) -> float:
    """What a device sends in one f32 step of the plan that an expert would write."""
    data, model, width = strategy.data, strategy.model, sizes.width
    rows = sizes.batch / data * sizes.length
    # Four all-reduces of activations per layer, one for the embedding and one for the projection's
    # input gradient; then the loss's maximum, sum of exponentials and target logit.
    activations = 2 * (model - 1) / model * rows * ((4 * sizes.layers + 2) * width + 3)
    split = sizes.vocabulary * width + sizes.layers * (12 * width + 7) * width
    whole = (sizes.length + 2 + 6 * sizes.layers) * width
    passes = 3 if strategy.fsdp and strategy.regather else 2
    # The parameters and their gradients, and an all-reduce of the loss.
    return 4 * (activations + (data - 1) / data * (passes * (split / model + whole) + 2))
