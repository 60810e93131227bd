"""The time that importing a large model takes, beside torch.export alone."""

import gc
import time
from collections.abc import Callable

import torch
import transformers
from table import Table

from shardwright.importer import Inputs, Purpose, import_module

_LLAMA_70B = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64}
_LLAMA_405B = {"hidden_size": 16384, "intermediate_size": 53248, "num_attention_heads": 128}


class _Loss(torch.nn.Module):
    def __init__(self, model: torch.nn.Module):
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(ids, labels=ids).loss


def _llama(layers: int, sizes: dict[str, int]) -> transformers.LlamaConfig:
    return transformers.LlamaConfig(
        vocab_size=128256, num_hidden_layers=layers, num_key_value_heads=8, **sizes
    )


def _time(function: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    function()
    return time.process_time() - start


def _measure(config: transformers.PretrainedConfig, *, has_peer: bool) -> list[str]:
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
        ids = torch.empty(256, 4096, dtype=torch.long)
    inputs = Inputs(model, (ids,), {"labels": ids})
    purpose = Purpose(selects_loss=True, for_gradients=True)
    ours = _time(lambda: import_module(model, inputs, purpose))
    cells = [f"{ours:.1f}", f"{ours / config.num_hidden_layers:.3f}"]
    if not has_peer:
        return [*cells, "-", "-"]
    theirs = _time(lambda: torch.export.export(_Loss(model), (ids,), strict=False))
    return [*cells, f"{theirs:.1f}", f"{ours / theirs:.2f}"]


def beside_export() -> None:
    table = Table(
        "Importing a model's loss from meta tensors, in CPU seconds.",
        ["", "Ours", "For a layer", "torch.export", "Ratio"],
    )
    _measure(_llama(1, _LLAMA_70B), has_peer=True)  # Loads the libraries.
    # The importer replaces a mixture's experts, so torch.export alone would trace other code.
    for name, config, has_peer in (
        ("Llama 70B", _llama(20, _LLAMA_70B), True),
        ("Llama 70B", _llama(80, _LLAMA_70B), True),
        ("Llama 405B", _llama(126, _LLAMA_405B), True),
        ("DeepSeek-V3", transformers.DeepseekV3Config(use_cache=False), False),
    ):
        label = f"{name}, {config.num_hidden_layers} layers"
        table.add(label, *_measure(config, has_peer=has_peer))
