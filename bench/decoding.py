"""Greedy decoding at batch 1, beside the time that reading the weights takes."""

import copy
import re
import subprocess
import tempfile
import time
from pathlib import Path

import bandwidth
import chart
import decoding_peers
import safetensors.torch
import torch
import transformers
from race import OwnTime, race
from table import Table
from timeline import print_profile
from workload import DECODER, llama

import shardwright as sw

# The tokens that are timed are those after the first, which comes with the prompt.
PROMPT, TOKENS, ROUNDS = 16, 128, 5
FLOOR, TOOL, GENERATE = "Reading the weights", "spmd-run", "Shardwright, generate()"


class _Clock(transformers.generation.BaseStreamer):
    """Gets the prompt, and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, value: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        assert len(self.times) == TOKENS + 2


def _generate(model: torch.nn.Module, ids: torch.Tensor) -> OwnTime:
    clock = _Clock()
    model.generate(ids, max_new_tokens=TOKENS + 1, do_sample=False, streamer=clock)
    return OwnTime(clock.times[-1] - clock.times[1])


def _run_tool(folder: Path, ids: torch.Tensor, *flags: str | Path) -> OwnTime:
    command = ["spmd-run", folder / "decoder", "--weights", folder / "model.safetensors", *flags]
    command += ["--prompt", ",".join(map(str, ids[0].tolist())), "--generate", str(TOKENS + 1)]
    summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return OwnTime(float(re.findall(r"([\d.]+) ms each", summary)[0]) * TOKENS / 1e3)


def _compare(dtype: torch.dtype, name: str, folder: Path) -> None:
    model = llama(DECODER, tie_word_embeddings=True, use_cache=True, eos_token_id=None)
    model = model.to(dtype).eval()
    size = sum(x.nbytes for x in model.parameters())
    ids = torch.randint(DECODER.vocabulary, (1, PROMPT))
    ours = sw.parallelize(copy.deepcopy(model))
    sw.save_decoder(ours, folder / "decoder")
    safetensors.torch.save_model(model, folder / "model.safetensors")

    peers = {
        "Eager PyTorch": lambda: _generate(model, ids),
        **decoding_peers.onnx_runtime(model, ids, TOKENS, folder),
        **decoding_peers.llama_cpp(model, ids, TOKENS, folder),
    }
    contenders = {
        **peers,
        TOOL: lambda: _run_tool(folder, ids),
        FLOOR: bandwidth.reader(size, TOKENS, folder),
        GENERATE: lambda: _generate(ours, ids),
    }
    title = f"Llama of {model.num_parameters() / 1e6:.0f}M parameters, {name}, {TOKENS} tokens"
    seconds = race(title, contenders, ROUNDS)
    rate = size * TOKENS / seconds[FLOOR] / 1e9
    table = Table(f"At {rate:.1f} GB/s; the target is 80%", ["", "ms a token", "Floor over that"])
    for label, each in seconds.items():
        table.add(label, f"{each / TOKENS * 1e3:.2f}", f"{seconds[FLOOR] / each:.0%}")
    print()
    for label, way in (TOOL, TOOL), (GENERATE, "generate()"):
        chart.record(f"Decoding, {name}, {way}", seconds[label] / min(map(seconds.get, peers)), 1)

    _run_tool(folder, ids, "--trace", folder / "trace.json")
    print_profile(f"A token of spmd-run, {name}", folder / "trace.json", TOKENS, skipped=1)


def one_sequence(dtype: torch.dtype, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _compare(dtype, name, Path(folder))
