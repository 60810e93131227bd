"""spmd-run --generate, against Hugging Face's generate()."""

import json
import re

import hugging_face
import pytest
import torch
import transformers
from generating import (
    continue_greedily,
    decode,
    prompts,
    save_decoder,
    spell_prompts,
    tiny_llama,
)
from support import MPIRUN, assert_drawn_alike, tiny_gpt2
from training_job import run

from shardwright.generation.sampling import make_head

MODEL, CAPACITY = tiny_llama().eval(), 140
SAMPLING = ["--generate=12", "--temperature=1.5", "--top-k=20", "--top-p=0.9"]


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """For one device, and for four."""
    return [
        save_decoder(MODEL, tmp_path_factory.mktemp("decoder"), plan, batch=4, capacity=CAPACITY)
        for plan in ({}, hugging_face.plan("llama", {"data": 2, "model": 2}))
    ]


# The second takes two calls of prefill, and then ends with single tokens and a full cache.
@pytest.mark.parametrize(("rows", "length"), [(1, 1), (3, CAPACITY - 7)])
def test_greedy_tokens_are_pytorchs(commands, rows, length):
    batch = prompts(rows, length)
    expected = continue_greedily(MODEL, batch, 8)
    stop = expected[0][2]
    stopped = [row[: row.index(stop) + 1] if stop in row else row for row in expected]
    for command in commands:
        command = [*command, *spell_prompts(batch), "--generate=8"]
        assert decode(*command) == expected
        assert decode(*command, f"--stop={stop}") == stopped
        for narrow in "--top-k=1", "--top-p=1e-9", "--temperature=1e-30":
            assert decode(*command, "--temperature=2", narrow) == expected


def test_a_seed_gives_the_same_samples_on_every_mesh_and_in_processes(commands):
    one, four = ([*command, *spell_prompts(prompts(4, 6)), *SAMPLING] for command in commands)
    drawn = decode(*one, "--seed=7")
    assert decode(*four, "--seed=7") == decode(*MPIRUN, "-n", "4", *four, "--seed=7") == drawn
    assert decode(*one, "--seed=8") != drawn
    assert all(len(set(row)) > 3 for row in drawn), "a row's draws are not new at each token"


def test_a_token_copies_no_cache(commands):
    """The draws' counter is state that a failed check must leave alone, and the cache is not."""
    manifest = json.loads((commands[0][1] / "decode/manifest.json").read_text())["program"]
    assert all(step["bytes"] <= 8 for step in manifest["schedule"] if step["do"] == "copy")


def test_candidates_are_weighted_as_hugging_face_does():
    torch.manual_seed(0)
    logits = (2 * torch.randn(30)).sort().values.expand(20000, -1)
    head, _ = make_head(12)
    for temperature, top_k, top_p in (0.7, 0, 1.0), (3.0, 8, 0.6):
        settings = map(torch.tensor, (temperature, top_k, top_p))
        scores = transformers.TemperatureLogitsWarper(temperature)(None, logits)
        scores = transformers.TopKLogitsWarper(top_k or 12)(None, scores)
        scores = transformers.TopPLogitsWarper(top_p)(None, scores)
        expected = torch.multinomial(scores.softmax(-1), 1)
        assert_drawn_alike(head(logits, *settings)["token"], expected)


def test_samples_of_the_whole_vocabulary_have_the_models_distribution(tmp_path):
    model, rows = tiny_gpt2(layers=1), 3000
    command = [*save_decoder(model, tmp_path, {}, batch=rows, capacity=2, candidates=None)]
    command += ["--generate=1", *["--prompt=5,9"] * rows]
    logits = model(torch.tensor([[5, 9]])).logits[0, -1].detach()
    assert decode(*command) == [[logits.argmax()]] * rows
    drawn = torch.tensor(decode(*command, "--temperature=0.5"))
    expected = torch.multinomial((logits / 0.5).softmax(-1), 10 * rows, replacement=True)
    assert_drawn_alike(logits[drawn], logits[expected])
    assert "saved with a number of candidates=" in run([*command, *SAMPLING[1:]]).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "is a decoder; give --generate"),
        ("--prompt=1", "--prompt needs --generate"),
        ("--generate=1", "--generate needs --prompt and --weights"),
        ("--generate=1 --prompt=1,x", "'x' is not a token id"),
        ("--generate=1 --prompt=,", "it takes token ids"),
        ("--generate=1 --prompt=9999", "a token id is out of range"),
        ("--generate=140 --prompt=1,2", "2 tokens and 140 new ones do not fit.*capacity=140"),
        ("--generate=1" + " --prompt=1" * 5, "5 prompts, but the decoder was saved with batch=4"),
        ("--generate=1 --prompt=1 --steps=2", "--generate does not take --steps"),
        ("--generate=1 --prompt=1 --seed=2", "--seed is for sampling, and needs --temperature"),
        ("--generate=1 --prompt=1 --temperature=-1", "must not be negative"),
        ("--generate=1 --prompt=1 --temperature=1 --top-p=2", "must be at most 1"),
        ("--generate=1 --prompt=1 --temperature=1 --top-k=51", "saved with candidates=50"),
    ],
)
def test_refusals(commands, flags, message):
    result = run([*commands[0], *flags.split()])
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search(message, result.stderr), result.stderr
