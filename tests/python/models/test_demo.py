"""The demo compares its own results, and fails if they are off."""

import re
import subprocess
import sys

import pytest
from support import PLANS


def run_demo(*arguments):
    command = [sys.executable, PLANS.parent / "demo.py", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_small_gpt_learns():
    output = run_demo()
    losses = [float(line.split()[1]) for line in output.splitlines() if line.endswith("#")]
    assert re.search(r"The plan that was found for cpu.*\n(.*auto.*\n)? +mesh: \{", output)
    assert losses[-1] < 0.6 * losses[0]


@pytest.mark.pretrained
def test_gpt2_continues_a_prompt():
    assert "one, two, three, four, five" in run_demo(
        "gpt2", "--prompt=one, two, three,", "--tokens=3"
    )
