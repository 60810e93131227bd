"""Sums up where a trace's time went."""

import json
import re
from collections import Counter
from pathlib import Path

from table import Table

_LONGEST_KERNELS = 6


def _classify(name: str) -> str:
    if name.startswith("matmul"):
        return "Weights' products" if "batch=1 " in name else "Batched products"
    return re.sub(r"_\d+$", "", name)


def print_profile(title: str, trace: Path, calls: int, skipped: int) -> None:
    """The mean over one rank's `calls`, without the first `skipped`."""
    spans = [x for x in json.loads(trace.read_text())["traceEvents"] if x["ph"] == "X"]
    spans, calls = spans[len(spans) * skipped // calls :], calls - skipped
    counts, times = Counter[str](), Counter[str]()
    for span in spans:
        counts[_classify(span["name"])] += 1
        times[_classify(span["name"])] += span["dur"]
    whole = spans[-1]["ts"] + spans[-1]["dur"] - spans[0]["ts"]
    longest = [name for name, _ in times.most_common(2 + _LONGEST_KERNELS)]
    rows = {name: (counts.pop(name), times.pop(name)) for name in longest}
    rows["Other kernels"] = counts.total(), times.total()
    rows["Between them, tracing included"] = 0, whole - sum(time for _, time in rows.values())

    table = Table(title, ["", "Launches", "ms", "Share"])
    for name, (count, time) in rows.items():
        table.add(name, f"{count / calls:.0f}", f"{time / calls / 1e3:.3f}", f"{time / whole:.1%}")
    print()
