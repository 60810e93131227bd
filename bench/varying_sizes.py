"""One step for batches of many lengths, beside a program for each. As a script it is one run."""

import contextlib
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest import mock

import torch
import transformers
from peak_memory import read_peak_bytes
from table import Table, against
from workload import TIMED_GPT2, Sizes, gpt2, token_batch

import shardwright as sw
from shardwright.program import Program
from shardwright.variants import Tracer

LONGEST = 512
MODELS = {
    "2 layers of 256": Sizes(layers=2, width=256, heads=4, vocabulary=8192, batch=4),
    "GPT-2 small": replace(TIMED_GPT2, batch=1),
}


def _lengths() -> list[int]:
    choose = random.Random(0)
    lengths = 2 * [*choose.sample(range(2, LONGEST), 99), LONGEST]
    return choose.sample(lengths, len(lengths))


def _trainer(model: torch.nn.Module, sizes: Sizes, first_length: int) -> Callable[[int], object]:
    def batch(length: int) -> dict[str, torch.Tensor]:
        return token_batch(replace(sizes, length=length))

    step = sw.compile(
        model, (), batch(first_length), optimizer=torch.optim.AdamW(model.parameters())
    )
    return lambda length: step(**batch(length))


class _Clock:
    """Adds up the seconds in tracing, sharding, generating kernels and loading, and the others."""

    def __init__(self) -> None:
        self.compiling = self.total = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as patches:
            for owner, name in [(Tracer, "trace"), (Program, "__init__"), (Program, "load")]:
                patches.enter_context(mock.patch.object(owner, name, self._timed(owner, name)))
            start = time.perf_counter()
            yield
            self.total += time.perf_counter() - start

    def _timed(self, owner: type, name: str) -> Callable[..., object]:
        original = getattr(owner, name)

        def timed(*args, **kwargs):
            start = time.perf_counter()
            try:
                return original(*args, **kwargs)
            finally:
                self.compiling += time.perf_counter() - start

        return timed


def _run_alone(name: str, lengths: list[int]) -> dict[str, float]:
    """In a new process."""
    return json.loads(subprocess.check_output([sys.executable, __file__, name, *map(str, lengths)]))


def _beside_exact_programs(name: str) -> None:
    sizes, lengths = MODELS[name], _lengths()
    model, other = gpt2(sizes), gpt2(sizes)
    _trainer(other, sizes, 1)(1)  # What a process does once belongs to neither side.
    varying, exact, compiles = _Clock(), _Clock(), {}
    with varying.running():
        train = _trainer(model, sizes, lengths[0])
    for length in lengths:
        with varying.running():
            train(length)
        if length not in compiles:
            with (first := _Clock()).running():
                (train_exactly := _trainer(other, sizes, length))(length)
            compiles[length] = first.compiling
            with exact.running():
                for _ in range(lengths.count(length)):
                    train_exactly(length)
    title = f"{name}, in turns with an exact program for each length, in one process."
    table = Table(title, ["", "One step for all", "Exact", "Ratio"], first_width=40)
    one = statistics.median(compiles.values())
    _add(table, "Seconds compiling, beside one program's", varying.compiling, one, 6)
    _add(table, "Other seconds", varying.total - varying.compiling, exact.total, 1.25)


def _beside_the_longest() -> None:
    title = "In new processes, beside a step that gets only the longest batch."
    table = Table(title, ["", "All lengths", "The longest", "Ratio"], first_width=40)
    for name in MODELS:
        ours, longest = _run_alone(name, _lengths()), _run_alone(name, [LONGEST] * 3)
        for measure, target in [("seconds compiling", 6), ("peak MB", 1.1)]:
            _add(table, f"{name}, {measure}", ours[measure], longest[measure], target)


def _add(table: Table, label: str, ours: float, theirs: float, target: float) -> None:
    table.add(label, f"{ours:.1f}", f"{theirs:.1f}", against(ours / theirs, target))


def many_lengths() -> None:
    print(f"\n200 AdamW steps on batches of 100 lengths up to {LONGEST}.")
    for name in MODELS:
        _beside_exact_programs(name)
    _beside_the_longest()


def _train(sizes: Sizes, lengths: list[int]) -> dict[str, float]:
    model = gpt2(sizes)
    with (clock := _Clock()).running():
        list(map(_trainer(model, sizes, lengths[0]), lengths))
    return {"seconds compiling": clock.compiling, "peak MB": read_peak_bytes() / 1e6}


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    print(json.dumps(_train(MODELS[sys.argv[1]], list(map(int, sys.argv[2:])))))
