"""Compiles Llama 70B's training step for 512 devices, from meta tensors, and prints its costs."""

import argparse
import resource
from pathlib import Path

import torch
import transformers
import yaml

import shardwright as sw


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=80)
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=8192,
        intermediate_size=28672,
        num_hidden_layers=parser.parse_args().layers,
        num_attention_heads=64,
        num_key_value_heads=8,
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
        ids = torch.empty(256, 4096, dtype=torch.long)
    plan = yaml.safe_load((Path(__file__).parent / "plans" / "llama_70b.yaml").read_text())
    optimizer = torch.optim.AdamW(model.parameters())
    step = sw.compile(model, (ids,), {"labels": ids}, optimizer=optimizer, clip_norm=1.0, **plan)

    table = step.format_report()
    print(table[table.index("Stage 0") :])
    print("Seconds:", ", ".join(f"{k} {x:.1f}" for k, x in step.report()["seconds"].items()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"Peak memory of this process, PyTorch included: {peak:.2f} GiB")
    if peak > 2:
        raise SystemExit("that is more than the 2 GiB that this compile may take")


if __name__ == "__main__":
    main()
