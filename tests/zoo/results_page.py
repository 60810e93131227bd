"""Writes the zoo's results into the manual, and reads back what that promises."""

import collections
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import transformers
from catalog import CAUSAL, MIXED, SPEECH, TEXT, VISION
from trial import FAILED, NOT_BUILT, REFUSED, RIGHT, WRONG

PAGE = Path(__file__).parents[2] / "docs" / "models.md"
# What follows this heading is generated.
_HEADING = "## Results\n"
_VERDICTS = (RIGHT, REFUSED, WRONG, FAILED, NOT_BUILT)
_KINDS = (CAUSAL, TEXT, VISION, SPEECH, MIXED)

Results = dict[str, dict[str, Any]]


def read_promised() -> set[str]:
    """The architectures that the manual lists as right."""
    paragraphs = re.findall(r"^\*\*Right:\*\*(.*?)\.\n\n", PAGE.read_text() + "\n", re.M | re.S)
    return {name for paragraph in paragraphs for name in re.split(r"[,\s]+", paragraph.strip())}


def write_table(results: Results) -> None:
    lines = [f"With transformers {transformers.__version__}, on the CPU:", ""]
    lines += [_row("Kind", *map(str.capitalize, _VERDICTS)), "|---|" + "--:|" * len(_VERDICTS)]
    parts = {kind: {k: x for k, x in results.items() if _kind_of(x) == kind} for kind in _KINDS}
    for kind, part in (parts | {"all": results}).items():
        counts = collections.Counter(x["verdict"] for x in part.values())
        lines.append(_row(kind.capitalize(), *(counts[verdict] for verdict in _VERDICTS)))
    for kind, part in parts.items():
        lines += ["", f"### {kind.capitalize()}", *_describe_kind(part)]
    prose = PAGE.read_text().partition(_HEADING)[0]
    PAGE.write_text("\n".join([prose + _HEADING, *lines, ""]))


def _kind_of(record: dict[str, Any]) -> str:
    """A class that declares no modality passes for one of text, so its inputs decide."""
    inputs = set(record.get("inputs", ()))
    if record["kind"] == TEXT and inputs & {"pixel_values", "grid_thw"}:
        return MIXED if "input_ids" in inputs else VISION
    is_sound = record["kind"] == TEXT and inputs & {"input_values", "input_features"}
    return SPEECH if is_sound else record["kind"]


def _describe_kind(results: Results) -> list[str]:
    def having(*verdicts: str) -> Results:
        return {name: x for name, x in results.items() if x["verdict"] in verdicts}

    lines = _paragraph("Right", having(RIGHT))
    by_cause = collections.defaultdict(list)
    for name, record in having(REFUSED, WRONG, FAILED).items():
        by_cause[record["verdict"], summarize(record["cause"])].append(name)
    if by_cause:
        lines += ["", _row("Models", "Are", "Because"), "|---|---|---|"]
    for (verdict, cause), names in sorted(by_cause.items(), key=lambda x: (-len(x[1]), x[0])):
        lines.append(_row(", ".join(names), verdict, cause))
    return lines + _paragraph("Not built", having(NOT_BUILT))


def summarize(cause: str) -> str:
    """An error's message without its places and its advice, so that equal causes read alike."""
    if "ops that cannot be imported" in cause:
        ops = re.findall(r"^  (\S.*)", cause, re.M)
        cause = "; ".join(dict.fromkeys(map(_summarize_op, ops)))
    else:
        cause = re.sub(r"^\S+:\d+(:\d+)?: (error: )?", "", cause.strip().partition("\n")[0])
        cause = re.sub(r"torch.export cannot trace \w+: ", "", cause)
        cause = re.split(r"; |[.!] |, which| \{", cause)[0]
    return textwrap.shorten(cause.replace("|", "/"), 160, placeholder=" ...")


def _summarize_op(line: str) -> str:
    op, _, reason = line.partition(" ")
    name = op.split(".")[1] if op.startswith("aten.") else op
    if "depend" in reason:
        return f"`{name}` makes a shape or a number depend on values"
    return (
        f"`{name}` {reason.partition(';')[0] if reason.startswith('with') else 'is not imported'}"
    )


def _paragraph(title: str, names: Iterable[str]) -> list[str]:
    text = f"**{title}:** {', '.join(names)}."
    return ["", *textwrap.wrap(text, 130, break_on_hyphens=False)] if names else []


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
