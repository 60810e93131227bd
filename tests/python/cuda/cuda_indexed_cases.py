"""Sorts, scatters, scans and the CTC loss."""

import pytest
import torch
from cuda_support import require_gpus
from indexed_cases import assert_kind_matches, assert_long_rows_match


@pytest.mark.parametrize("kind", ["scans", "scatters", "others"])
def test_values_and_gradients(kind):
    require_gpus(2)
    assert_kind_matches(kind, ["rows", None, None], target="cuda")


def test_long_rows():
    require_gpus(1)
    assert_long_rows_match(torch.bfloat16, target="cuda")
