"""The simulator's records, and the architecture, for the cases that test_cuda.py runs."""

import os

import pytest


@pytest.fixture(autouse=True)
def named_architecture(monkeypatch):
    if name := os.environ.get("CUDA_CASES_ARCHITECTURE"):
        monkeypatch.setattr("shardwright.program.architectures_at_hand", lambda: [name])


def _record(variable, path, monkeypatch):
    if "simulated" not in os.environ.get("SHARDWRIGHT_CUDA_LIBRARY_PATH", ""):
        pytest.skip("only the simulator keeps records")
    monkeypatch.setenv(variable, str(path))

    def take(*kinds):
        events = path.read_text().splitlines()
        path.write_text("")
        return [event for event in events if not kinds or event in kinds]

    return take


@pytest.fixture
def journal(tmp_path, monkeypatch):
    """Gives the host's events since it was last asked."""
    return _record("SIMULATED_CUDA_JOURNAL", tmp_path / "journal", monkeypatch)


@pytest.fixture
def streams(tmp_path, monkeypatch):
    """Gives the streams' operations since it was last asked."""
    return _record("SIMULATED_CUDA_STREAMS", tmp_path / "streams", monkeypatch)
