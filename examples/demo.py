"""Finds a plan for a GPT on four CPU ranks, and compares its training with one device's."""

import argparse
import copy
import sys
import textwrap
from pathlib import Path
from typing import Any

import torch
import yaml
from small_gpt import SmallGpt

import shardwright as sw

EXAMPLES = Path(__file__).parent
TOLERANCE = 1e-4
BATCH, LENGTH = 13, 32


def show(title: str, text: str = "") -> None:
    print(f"\n{title}\n", flush=True)
    if text:
        print(textwrap.indent(text.rstrip(), "  "), flush=True)


def read_plan(name: str) -> dict[str, Any]:
    text = (EXAMPLES / "plans" / name).read_text()
    show(f"The plan, examples/plans/{name}", text)
    return dict(yaml.safe_load(text))


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return ((actual - expected).abs().max() / expected.abs().max()).item()


def sample_batch(text: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    windows = text[torch.randint(len(text) - LENGTH, (BATCH, 1)) + torch.arange(LENGTH + 1)]
    return windows[:, :-1], windows[:, 1:]


def compile_training(model: SmallGpt, text: torch.Tensor, **plan: Any) -> sw.Step:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    return sw.compile(model, sample_batch(text), optimizer=optimizer, clip_norm=1.0, **plan)


def run_forward(model: SmallGpt, tokens: torch.Tensor, trained: sw.Step) -> float:
    step = sw.compile(model.eval(), (tokens,), state=trained)
    error = relative_error(step(tokens), model(tokens))
    print(f"The trained model's logits differ from PyTorch's by {error:.1e} of the largest.")
    return error


def train(one: sw.Step, four: sw.Step, text: torch.Tensor, steps: int) -> float:
    print(f"\nTraining with dropout and AdamW\n\n  step  {'1 rank':<29}4 ranks", flush=True)
    losses = torch.empty(steps, 2)
    for number in range(steps):
        batch = sample_batch(text)
        losses[number] = torch.stack([one(*batch), four(*batch)])
        if number % 5 == 0 or number == steps - 1:
            bars = (
                f"{x:.5f} {'#' * round(20 * x / losses[0, 0].item()):<21}"
                for x in losses[number].tolist()
            )
            print(f"  {number + 1:>4}  {''.join(bars).rstrip()}", flush=True)
    error = (losses[:, 0] - losses[:, 1]).abs().max().item()
    show(f"The two curves differ by at most {error:.1e}.")
    return error


def small_gpt_demo() -> float:
    model = SmallGpt(length=LENGTH)
    text = torch.tensor(list((EXAMPLES / "plans" / "small_gpt.yaml").read_bytes()))
    one = compile_training(copy.deepcopy(model), text)
    four = compile_training(model, text, devices=4)
    report = four.format_report()
    totals = report[report.index("Per device and step") :]
    show("sw.compile(model, batch, optimizer=optimizer, devices=4)", totals)
    errors = [train(one, four, text, steps=40), run_forward(model, sample_batch(text)[0], four)]
    return torch.tensor(errors).max().item()  # Python's max() can drop a NaN.


def gpt2_demo(prompt: str, count: int) -> float:
    import transformers  # It takes seconds to load, and the other demo does without.

    name = "openai-community/gpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    start = tokenizer.encode(prompt or tokenizer.bos_token)
    if len(start) + count > model.config.n_positions:
        sys.exit(f"GPT-2 takes at most {model.config.n_positions} tokens, prompt included")
    plan = read_plan("gpt2_megatron.yaml") | {"mesh": {"data": 1, "model": 4}}
    sharded = sw.parallelize(copy.deepcopy(model), **plan)
    tokens = torch.tensor([start])
    options = {
        "attention_mask": torch.ones_like(tokens),
        "max_new_tokens": count,
        "pad_token_id": tokenizer.eos_token_id,
        "return_dict_in_generate": True,
        "output_logits": True,
    }
    show("model.generate() with data=1 and model=4 for one prompt, and the cache split by heads")
    ours = sharded.generate(tokens, streamer=transformers.TextStreamer(tokenizer), **options)
    theirs = model.generate(tokens, **options)
    if not torch.equal(ours.sequences, theirs.sequences):
        sys.exit(f"PyTorch generates other tokens: {tokenizer.decode(theirs.sequences[0])}")
    error = relative_error(torch.stack(ours.logits), torch.stack(theirs.logits))
    show(f"The tokens are PyTorch's, and the logits differ by {error:.1e} of the largest.")
    return error


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("model", nargs="?", choices=["gpt2"], help="download and run GPT-2")
    parser.add_argument("--prompt", default="Alan Turing theorized that computers would one day")
    parser.add_argument("--tokens", type=int, default=20, help="how many GPT-2 generates")
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")
    torch.manual_seed(0)
    try:
        error = (
            gpt2_demo(arguments.prompt, arguments.tokens) if arguments.model else small_gpt_demo()
        )
    except sw.Error as refusal:
        sys.exit(str(refusal))
    if not error <= TOLERANCE:
        sys.exit(f"That is more than the tolerance, {TOLERANCE}.")


if __name__ == "__main__":
    main()
