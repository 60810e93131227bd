"""GPT-2 small beside eager PyTorch, on the same cores and in alternation."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch
import transformers
from table import Table

import shardwright as sw

BATCH, LENGTH = 4, 128

# Long enough for the last contender's idle threads to stop spinning.
PAUSE_SECONDS = 0.25


def _race(title: str, contenders: Mapping[str, Callable[[], object]], rounds: int) -> None:
    """The first contender is the peer. A first round warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, run in contenders.items():
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    table = Table(f"{title}; {rounds} rounds", ["", "Median s", "Fastest s", "Median / peer's"])
    peer = statistics.median(next(iter(seconds.values()))[1:])
    for name, (_, *times) in seconds.items():
        median = statistics.median(times)
        table.add(name, f"{median:.3f}", f"{min(times):.3f}", f"{median / peer:.3f}")


def _model_and_tokens() -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    config = transformers.GPT2Config(use_cache=False)
    return transformers.GPT2LMHeadModel(config), torch.randint(config.vocab_size, (BATCH, LENGTH))


def forward() -> None:
    model, ids = _model_and_tokens()
    step = sw.compile(model.eval(), (ids,))
    with torch.inference_mode():
        torch.testing.assert_close(step(ids).logits, model(ids).logits, rtol=0, atol=1e-4)
        _race(
            f"GPT-2 small, forward, f32, batch {BATCH}, sequence {LENGTH}",
            {"Eager PyTorch": lambda: model(ids), "Shardwright, one rank": lambda: step(ids)},
            rounds=9,
        )


def training_step() -> None:
    model, ids = _model_and_tokens()
    batch = {"input_ids": ids, "labels": ids}
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4, fused=True)
    step = sw.compile(model, (), batch, optimizer=optimizer)

    def eager() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    _race(
        f"GPT-2 small, AdamW step with dropout, f32, batch {BATCH}, sequence {LENGTH}",
        {"Eager PyTorch, fused AdamW": eager, "Shardwright, one rank": lambda: step(**batch)},
        rounds=3,
    )
