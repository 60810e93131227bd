import os

import pytest
import torch

# The runtime fills padding and fresh memory with NaN, so that a leak shows in the results.
os.environ["SHARDWRIGHT_POISON"] = "1"


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)
