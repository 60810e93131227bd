"""Times contenders in alternation, since the machine's speed drifts."""

import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from table import Table

Contenders = Mapping[str, Callable[[], object]]

# Long enough for the last contender's idle threads to stop spinning.
PAUSE_SECONDS = 0.25


class OwnTime(float):
    """Seconds that a contender returns, if only a part of its call counts."""


class Worker:
    """A contender in other processes. Each runs a step per line of input, and answers `done`."""

    def __init__(self, *commands: Sequence[str | Path]):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._processes = [subprocess.Popen(command, bufsize=0, **pipes) for command in commands]

    def __call__(self) -> None:
        for process in self._processes:
            process.stdin.write(b"\n")
        for process in self._processes:
            # A library may print lines of its own.
            if b"done\n" not in process.stdout:
                raise SystemExit(f"the peer {process.args[1]} failed")

    def __del__(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()


def race(title: str, contenders: Contenders, rounds: int) -> dict[str, float]:
    """Prints the times, and returns the medians. A first round warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, run in contenders.items():
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            result = run()
            taken = time.perf_counter() - start
            seconds[name].append(result if isinstance(result, OwnTime) else taken)
            del result
    table = Table(f"{title}; {rounds} rounds", ["", "Median s", "Fastest s", "Slowest s"])
    medians = {}
    for name, (_, *times) in seconds.items():
        medians[name] = statistics.median(times)
        table.add(name, *(f"{x:.3f}" for x in (medians[name], min(times), max(times))))
    print()
    return medians
