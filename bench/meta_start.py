"""The peak memory of four processes that start a model from the meta device."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from peak_memory import read_peak_bytes
from table import Table, against

import shardwright as sw

PROCESSES = 4
TARGET = 1.2
# Llama 3.2 1B, whose largest tensor is a fifth of it.
LARGE = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
TINY = LARGE | {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
}


def _start(sizes: dict[str, int], folder: Path) -> None:
    """One process's part. It compiles a training step, and initializes the model for it."""
    config = transformers.LlamaConfig(tie_word_embeddings=True, pad_token_id=0, **sizes)
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    ids = torch.zeros(PROCESSES, 128, dtype=torch.long)
    plan = {"mesh": {"data": PROCESSES}, "shard": {"input_ids": ["data", None]}, "fsdp": "data"}
    optimizer = torch.optim.AdamW(model.parameters())
    step = sw.compile(model, (ids,), {"labels": ids}, optimizer=optimizer, **plan)
    name = "model.layers.0.self_attn.k_proj.weight"
    (shard,) = step.layout(name).shards
    before = time.process_time()
    values = step.read_shard(name, shard.rank)
    measured = {
        "seconds": time.process_time() - before,
        "peak": read_peak_bytes(),
        "parameters": model.num_parameters(),
        "std": values.std().item(),
    }
    (folder / f"{shard.rank}.json").write_text(json.dumps(measured))


def _run_job(sizes: dict[str, int]) -> list[dict[str, float]]:
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    launcher = ["mpirun", "--oversubscribe", *as_root, "-n", str(PROCESSES)]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*launcher, sys.executable, __file__, json.dumps(sizes), folder], check=True)
        return [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(PROCESSES)]


def peak_memory() -> None:
    tiny, large = _run_job(TINY), _run_job(LARGE)
    share = 4 * large[0]["parameters"] / PROCESSES
    table = Table(
        f"A Llama of {large[0]['parameters'] / 1e9:.2f}B f32 parameters starts from meta, with "
        f"FSDP and AdamW. Each process's share is {share / 1e6:.0f} MB.\nThe peak is from the "
        f"process's start to the end of the initialization, and the target is {TARGET}.",
        ["", "Peak MB", "Tiny model's", "Beyond it / share", "Init CPU s", "A shard's std"],
        first_width=8,
    )
    for rank, (base, own) in enumerate(zip(tiny, large, strict=True)):
        table.add(
            f"rank {rank}",
            f"{own['peak'] / 1e6:.0f}",
            f"{base['peak'] / 1e6:.0f}",
            against((own["peak"] - base["peak"]) / share, TARGET),
            f"{own['seconds']:.1f}",
            f"{own['std']:.5f}",
        )


if __name__ == "__main__":
    _start(json.loads(sys.argv[1]), Path(sys.argv[2]))
