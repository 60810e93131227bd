"""A job of two processes, which generate what a plain module does from the same prompts."""

import hugging_face
from generating import assert_generates_alike, prompts, tiny_llama, twins
from torch import distributed, manual_seed


def check_replicas():
    """One has more rows, and the other a longer prompt. It ends first, at its last position."""
    manual_seed(0)
    models = twins(tiny_llama(), mesh={"data": 2}, fsdp="data")
    rank = distributed.get_rank()
    assert_generates_alike(*models, prompts(*[(4, 5), (2, 254)][rank]), tokens=[6, 2][rank])
    batch = prompts(*[(1, 70), (2, 4)][rank])
    assert_generates_alike(*models, batch, tokens=[3, 6][rank], num_beams=2)


def check_parts_of_one_replica():
    """Both sample with the first one's generator."""
    manual_seed(0)
    models = twins(tiny_llama(), **hugging_face.plan("llama", {"model": 2}))
    seeds = distributed.get_rank(), 0
    assert_generates_alike(*models, prompts(1, 1), seeds=seeds, do_sample=True, num_beams=2)


if __name__ == "__main__":
    check_replicas()
    check_parts_of_one_replica()
