"""The search beside the plans that people wrote. `./dev bench search` also has the large cases."""

import sys
from pathlib import Path

import pytest
from support import PLANS

sys.path.append(str(Path(__file__).parents[3] / "bench"))
from expert_plans import CASES
from search import compare, step_seconds


@pytest.mark.parametrize("name", ["small_gpt", "gpt2_megatron"])
def test_the_found_plan_fits_and_is_no_slower_than_the_experts(name):
    (result,) = compare([CASES[name]])
    assert isinstance(result.found, dict), result.found
    assert step_seconds(result.found) <= min(map(step_seconds, result.experts))
    assert result.found["total_bytes_per_device"] <= result.found["search"]["memory_limit"]


def test_every_example_plan_is_a_case():
    assert {path.stem for path in PLANS.iterdir()} <= CASES.keys()
