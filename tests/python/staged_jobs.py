"""Two training jobs with dropout and LayerDrop, and their plans with stages."""

import functools

import torch
from hugging_face import padded_batch, tiny
from support import gpt2_plan, tiny_gpt2, token_batch

import shardwright as sw

STEPS = 6


def skipping_gpt2():
    model = tiny_gpt2(dropout=0.1)
    blocks = model.transformer.h
    model.transformer.h = torch.nn.ModuleList(sw.LayerDrop([block], p=0.3) for block in blocks)
    return model


def skipping_bart():
    torch.manual_seed(0)
    rates = {"dropout": 0.1, "attention_dropout": 0.1}
    for side in ("encoder", "decoder"):
        rates |= {f"{side}_layers": 2, f"{side}_layerdrop": 0.3}
    return tiny("bart", **rates)


MODELS = {"gpt2": (skipping_gpt2, token_batch), "bart": (skipping_bart, padded_batch)}

PLANS = {
    "gpt2": gpt2_plan({"stage": 2, "data": 2, "model": 2}, stages="stage", microbatches=3),
    "bart": {
        "mesh": {"stage": 2},
        "stages": {
            "axis": "stage",
            "layers": {"model.encoder": 0, "model.decoder": 1, "lm_head": 1},
        },
        "microbatches": 4,
    },
}


def batch(name, number):
    return MODELS[name][1](number)


def compile_job(name, **plan):
    model = MODELS[name][0]().train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)
    return sw.compile(model, (), batch(name, 0), optimizer=optimizer, clip_norm=1.0, seed=7, **plan)


def train(name, step, steps=STEPS):
    """The losses and gradient norms. The batch stays the same, and the masks change."""
    figures = [(step(**batch(name, 0)).item(), step.metrics["grad_norm"]) for _ in range(steps)]
    return torch.tensor(figures)


@functools.cache
def on_one_device(name):
    """The step after training, and its figures."""
    step = compile_job(name)
    return step, train(name, step)


def assert_same_figures(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)
