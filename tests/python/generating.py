"""Holds generate() of a parallelized module to that of a plain one."""

import copy
import subprocess

import hugging_face
import safetensors.torch
import torch
import transformers
from support import VOCABULARY, assert_close, perturbed

import shardwright as sw

MESHES = {"one device": {}, "model=2": {"model": 2}, "data=2 x model=2": {"data": 2, "model": 2}}


def t5_plan(mesh):
    split = ["model" if "model" in mesh else None, None]
    shard = dict.fromkeys(("shared.weight", "*.q.weight", "*.wi.weight"), split)
    return {
        "mesh": mesh,
        "shard": shard | {"input_ids": ["data" if "data" in mesh else None, None]},
    }


def tiny_t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4}
    config = transformers.T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    return perturbed(transformers.T5ForConditionalGeneration(config))


def tiny_llama(**changes):
    return hugging_face.tiny("llama", max_position_embeddings=256, **changes)


def twins(model, **plan):
    """The parallelized model, and the oracle."""
    return sw.parallelize(copy.deepcopy(model.eval()), **plan), model


def prompts(rows, length, seed=0):
    """Each row has one more token of padding on the left than the one before."""
    generator = torch.Generator().manual_seed(seed + length)
    mask = (torch.arange(length) >= torch.arange(rows)[:, None]).long()
    ids = torch.randint(3, VOCABULARY, (rows, length), generator=generator)
    return {"input_ids": ids * mask, "attention_mask": mask}


def assert_generates_alike(ours, theirs, batch, tokens=6, seeds=(0, 0), **options):
    """Gives our result."""
    options |= {"return_dict_in_generate": True, "output_logits": True, "pad_token_id": 0}
    results = []
    for model, seed in zip((ours, theirs), seeds, strict=True):
        torch.manual_seed(seed)
        results.append(model.generate(**batch, max_new_tokens=tokens, **options))
    actual, expected = results
    assert torch.equal(actual.sequences, expected.sequences)
    assert_close(torch.stack(actual.logits), torch.stack(expected.logits))
    if expected.get("attentions"):
        real = batch["attention_mask"][:, None, :, None]
        assert_close(actual.attentions[0][0] * real, expected.attentions[0][0] * real)
        # PyTorch's cache forgets the keys before a window.
        window = expected.attentions[-1][0]
        assert_close(actual.attentions[-1][0][..., -window.shape[-1] :], window)
    return actual


def save_decoder(model, folder, plan, **options):
    """Gives the start of the spmd-run command."""
    weights = folder / "model.safetensors"
    sw.save_decoder(twins(model, **plan)[0], folder / "decoder", **options)
    safetensors.torch.save_model(model, weights)
    return ["spmd-run", folder / "decoder", "--weights", weights]


def spell_prompts(batch):
    rows = zip(batch["input_ids"], batch["attention_mask"].bool(), strict=True)
    return [f"--prompt={','.join(map(str, ids[mask].tolist()))}" for ids, mask in rows]


def decode(*command):
    """The new ids that an spmd-run command prints."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return [list(map(int, line.split(","))) for line in done.stdout.splitlines()]


def continue_greedily(model, batch, tokens):
    made = model.generate(**batch, max_new_tokens=tokens, eos_token_id=None, pad_token_id=0)
    return made[:, -tokens:].tolist()
