"""The zoo's comparison can fail. `./dev test --zoo` runs the zoo itself."""

import pytest
from support import ROOT


@pytest.fixture
def zoo(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests" / "zoo")


@pytest.mark.parametrize("name", ["llama", "vit"])
def test_a_small_error_in_any_matrix_is_noticed(zoo, name):
    from catalog import list_architectures
    from specimen import build, run_pytorch

    specimen = build(list_architectures()[name])
    assert specimen.find_worst(run_pytorch(specimen.model, specimen.batch))[0] == 0
    for key, weight in specimen.model.named_parameters():
        if weight.dim() > 1:
            before, weight.data = weight.data, weight.data * 1.001
            assert specimen.find_worst(run_pytorch(specimen.model, specimen.batch))[0] > 1, key
            weight.data = before


def test_the_manual_lists_the_sample_that_ci_runs(zoo):
    from results_page import read_promised

    sample = (ROOT / ".ci" / "run").read_text().partition("--zoo")[2].partition("\n")[0].split()
    assert sample
    assert set(sample) <= read_promised()
