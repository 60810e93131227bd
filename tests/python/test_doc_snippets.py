"""A code block that follows `<!-- from PATH -->` is an excerpt of that file."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MARKED = re.compile(r"<!-- from (\S+) -->\n```\w*\n(.*?)```", re.DOTALL)

SNIPPETS = [
    pytest.param(path, snippet, id=f"{page.stem}-{Path(path).name}")
    for page in sorted(ROOT.glob("docs/*.md"))
    for path, snippet in MARKED.findall(page.read_text())
]


def test_every_mark_has_a_block():
    marks = sum(page.read_text().count("<!-- from") for page in ROOT.glob("docs/*.md"))
    assert marks == len(SNIPPETS) > 0


@pytest.mark.parametrize(("path", "snippet"), SNIPPETS)
def test_snippet_is_in_its_file(path, snippet):
    lines = (ROOT / path).read_text().splitlines(keepends=True)
    length = snippet.count("\n")
    excerpts = ("".join(lines[start : start + length]) for start in range(len(lines)))
    assert snippet in map(textwrap.dedent, excerpts)
