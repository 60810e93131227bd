"""Attention over a split sequence, and with documents, on CUDA. test_cuda.py runs these."""

import os

import pytest
import torch
from cuda_support import require_gpus
from long_llama import gradients, make_batch, make_model, split
from split_attention import MASKS, assert_skips_other_documents, make_case
from support import assert_close

import shardwright as sw

# Each side rounds the weights, the scores' gradients and its results.
TOLERANCE = 2**-9


def assert_as_on_one_cpu(model, inputs, plan):
    def results(**options):
        output = sw.compile(model.eval(), inputs, seed=1, **options)(*inputs)
        _, found = sw.compile(model.train(), inputs, seed=1, grad=True, **options)(*inputs)
        return {"output": output, **found}

    assert_close(results(target="cuda", **plan), results(), TOLERANCE)


@pytest.mark.multigpu
@pytest.mark.parametrize("seed", range(int(os.environ.get("ATTENTION_CASES", "5"))))
def test_fused_attention_in_a_ring(seed):
    model, inputs, plan = make_case(seed, MASKS[(seed + 2) % len(MASKS)], torch.float16)
    require_gpus(torch.Size(plan["mesh"].values()).numel())
    assert_as_on_one_cpu(model, inputs, plan)


def test_fused_attention_finds_all_of_a_document():
    case = make_case(1, "all of a document", torch.float16, length=330, dropout=0, groups=1)
    assert_as_on_one_cpu(*case[:2], {})


def test_fused_attention_skips_other_documents():
    assert_skips_other_documents(torch.float16, 128, target="cuda")


@pytest.mark.multigpu
@pytest.mark.parametrize("shards", [2, 3, 4, 8])
def test_llama_with_dropout_trains_as_on_one_cpu(shards):
    require_gpus(shards)
    model, batch = make_model(vocab_size=64), make_batch(rows=1, length=32, vocabulary=64)
    assert_close(gradients(model, batch, target="cuda", **split(shards)), gradients(model, batch))
