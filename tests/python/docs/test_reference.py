"""docs/reference/ says what the definitions say."""

import re
import runpy
import subprocess

import pytest
from support import ROOT


@pytest.fixture(scope="module")
def pages():
    return runpy.run_path(str(ROOT / "build" / "reference.py"))["generate"]()


def test_the_reference_is_current(pages):
    files = (ROOT / "docs" / "reference").iterdir()
    written = {file.name: file.read_text(encoding="utf-8") for file in files}
    stale = sorted(name for name in written | pages if written.get(name) != pages.get(name))
    assert not stale, "run ./dev reference"


def test_the_reference_has_every_pass_of_spmd_opt(pages):
    listing = subprocess.check_output(["spmd-opt", "--list-passes"], text=True)
    passes = set(re.findall(r"--(?:spmd|nn|exec)-[\w-]+", listing))
    assert passes
    assert passes == set(re.findall(r"^### `(.*)`", pages["passes.md"], re.MULTILINE))


def test_every_nn_op_is_among_the_rules(pages):
    ops = set(re.findall(r"^### (`nn\.\w+`)", pages["nn.md"], re.MULTILINE))
    assert "`nn.matmul`" in ops
    # One ends a region, one appears only after partitioning, and the marks have no tensor.
    exempt = {"`nn.yield`", "`nn.kernel_call`", "`nn.begin_recompute`", "`nn.end_recompute`"}
    exempt.add("`nn.with_gradient`")  # It is gone before anything is sharded.
    assert {op for op in ops if op not in pages["rules.md"]} == exempt
