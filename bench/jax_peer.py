"""Runs the scripts of peers/ in JAX's own optional environment."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from race import Worker
from workload import Sizes, Strategy

_PEERS = Path(__file__).parent / "peers"
_ENVIRONMENT = Path(os.environ["SHARDWRIGHT_TOOLCHAIN"]).with_name("jax")
_PYTHON = _ENVIRONMENT / "bin" / "python"
_STAMP = _ENVIRONMENT / "installed"


def install() -> None:
    subprocess.run([sys.executable, "-m", "venv", _ENVIRONMENT], check=True)
    subprocess.run([_PYTHON, "-m", "pip", "install", "-r", _PEERS / "requirements.txt"], check=True)
    _STAMP.touch()


def is_installed() -> bool:
    return _STAMP.exists()


def _config(sizes: Sizes, strategy: Strategy) -> str:
    fields = dataclasses.asdict(sizes) | dataclasses.asdict(strategy)
    del fields["regather"]
    return json.dumps(fields)


def contender(label: str, model: str, sizes: Sizes, strategy: Strategy) -> dict[str, Worker]:
    """JAX's training step of "gpt2" or "llama" under `label`, if JAX is installed."""
    command = [_PYTHON, _PEERS / "jax_run.py", model, _config(sizes, strategy)]
    return {label: Worker(command)} if is_installed() else {}


def measure(mode: str, sizes: Sizes, strategy: Strategy) -> dict[str, Any]:
    command = [_PYTHON, _PEERS / "jax_compile.py", mode, _config(sizes, strategy)]
    peer = subprocess.run(command, capture_output=True, text=True, check=False)
    if peer.returncode:
        sys.exit(f"JAX failed to measure '{mode}' for {strategy}:\n{peer.stderr[-2000:]}")
    return dict(json.loads(peer.stdout))
