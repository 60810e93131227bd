"""Two replicas of two processes each generate what a plain module does from the replica's prompts."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import hugging_face
import torch
from generating import assert_generates_alike, prompts, tiny_llama, twins
from torch import distributed


def main():
    torch.manual_seed(0)
    plan = hugging_face.plan("llama", {"data": 2, "model": 2}, fsdp="data")
    models = twins(tiny_llama(), **plan)
    rank = distributed.get_rank()
    replica = rank // 2
    # One has more rows, and the other a longer prompt. The first to finish is at its last position.
    batch = prompts(*[(4, 5), (2, 253)][replica])
    assert_generates_alike(*models, batch, tokens=[8, 3][replica])
    batch = prompts(*[(1, 70), (2, 4)][replica])
    assert_generates_alike(*models, batch, tokens=[3, 7][replica], num_beams=2)
    # A replica samples with the generator of its first process.
    assert_generates_alike(*models, prompts(4, 6), seeds=(rank, 2 * replica), do_sample=True)


if __name__ == "__main__":
    main()
