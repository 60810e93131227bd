"""Sorts, scatters, scans and the CTC loss."""

import pytest
import torch
from indexed_cases import assert_kind_matches, assert_long_rows_match


@pytest.mark.multigpu
@pytest.mark.parametrize("kind", ["scatters", "others"])
def test_values_and_gradients(kind):
    assert_kind_matches(kind, ["rows", None, None], target="cuda")


def test_long_rows():
    assert_long_rows_match(torch.bfloat16, target="cuda")
