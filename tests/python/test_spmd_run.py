"""Training with spmd-run, on threads."""

import json
import re
import signal
import subprocess
import time

import pytest
import safetensors.torch
import torch
from training_job import (
    STEPS,
    TOKENS,
    VOCABULARY,
    batch,
    logged_losses,
    make_model,
    run,
    threaded_run,
    training_command,
)


def test_trains_as_python_does(tmp_path):
    weights = tmp_path / "end.safetensors"
    result = run([*training_command(tmp_path, "four"), "--save-weights", weights])
    assert result.returncode == 0, result.stderr
    step, losses = threaded_run("four")
    assert logged_losses(tmp_path) == losses
    assert re.search(rf"step {STEPS}/{STEPS}  loss {losses[-1]:.4f}  \d+ tokens/s", result.stderr)
    saved = safetensors.torch.load_file(weights)
    torch.testing.assert_close(saved, step.state_dict(), rtol=0, atol=0)


def test_resumes_on_another_mesh_and_joins_into_pytorch(tmp_path):
    resume = ["--checkpoint", tmp_path / "checkpoint", "--resume"]
    for plan, steps in [("four", 2), ("one", 4), ("four", STEPS)]:
        result = run([*training_command(tmp_path, plan, steps), *resume])
        assert result.returncode == 0, result.stderr
    step, losses = threaded_run("one")
    assert logged_losses(tmp_path) == pytest.approx(losses, abs=1e-4)

    joined = tmp_path / "joined.safetensors"
    assert run(["spmd-run", "--join", tmp_path / "checkpoint", "-o", joined]).returncode == 0
    model = make_model()
    model.load_state_dict(safetensors.torch.load_file(joined))
    torch.testing.assert_close(model.state_dict(), step.state_dict(), rtol=0, atol=1e-4)

    fresh = run([*training_command(tmp_path, "one"), *resume[:2]])
    assert "already holds a checkpoint; add --resume" in fresh.stderr


def test_ctrl_c_saves_the_step_that_it_finishes(tmp_path):
    command = [*training_command(tmp_path, "four", 10**9), "--checkpoint", tmp_path / "checkpoint"]
    log = tmp_path / "log"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 128 + signal.SIGINT
    index = json.loads((tmp_path / "checkpoint" / "checkpoint.json").read_text())
    assert index["extra"] == {"step": len(logged_losses(tmp_path))}


def test_a_token_out_of_range_stops_at_its_step(tmp_path):
    tokens = TOKENS.clone()
    tokens[batch(0)[0].numel() + 3] = VOCABULARY
    safetensors.torch.save_file({"ids": tokens}, tmp_path / "bad.safetensors")
    result = run([*training_command(tmp_path, "four"), "--tokens", tmp_path / "bad.safetensors"])
    assert result.returncode == 1
    assert re.search(r"error: step 2: .*out of range", result.stderr)
    assert logged_losses(tmp_path) == threaded_run("four")[1][:1]


def test_set_overrides_the_learning_rate(tmp_path):
    options = ["--set", "optimizer.groups.0.lr=0", "--save-weights", tmp_path / "end.safetensors"]
    assert run([*training_command(tmp_path, "four", 2), *options]).returncode == 0
    saved = safetensors.torch.load_file(tmp_path / "end.safetensors")
    torch.testing.assert_close(saved, dict(make_model().state_dict()), rtol=0, atol=0)


def test_the_trace_shows_each_logged_collective(tmp_path):
    files = ["--trace", tmp_path / "trace.json", "--collective-log", tmp_path / "collectives"]
    assert run([*training_command(tmp_path, "four", 2), *files]).returncode == 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    logged = [json.loads(line) for line in (tmp_path / "collectives").read_text().splitlines()]
    tracks = {e["args"]["name"]: e["pid"] for e in events if e["name"] == "process_name"}
    for rank in range(4):
        track = tracks[f"rank {rank} (cpu:{rank})"]
        spans = [e for e in events if e["ph"] == "X" and e["pid"] == track]
        assert [span["ts"] for span in spans] == sorted(span["ts"] for span in spans)
        assert any(span["name"].startswith("matmul f32") for span in spans)
        traced = [s["name"] for s in spans if " over {" in s["name"] and "checks" not in s["name"]]
        assert traced
        assert traced == [
            f"{entry['kind']} over {{{', '.join(entry['axes'])}}} at {entry['location']}"
            for entry in logged
            if entry["rank"] == rank
        ]


def test_describes_each_shard(tmp_path):
    result = run([*training_command(tmp_path, "four")[:2], "--describe"])
    assert "input tokens: i64[5, 8] split as [{data}, {}]" in result.stdout
    assert "  rank 3 on cpu:3: [2, 8] at [3, 0]" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--step", "1"], "unknown option '--step'"),
        (["--steps", "ten"], "--steps: 'ten' is not an integer"),
        (["--trace"], "--trace takes a value"),
        (["--resume"], "--resume and --save-every need --checkpoint"),
        (["--token-input", "ids"], "the input 'tokens' (i64[5, 8]) is missing"),
        (["--set", "lr=1"], "no parameter, buffer or state named 'lr'"),
        (["--weights", __file__], "or is another kind of file"),
        (["--save-weights", f"{__file__}/weights"], "Not a directory"),
    ],
)
def test_refuses_before_it_trains(tmp_path, options, message):
    result = run([*training_command(tmp_path, "one"), *options])
    assert result.returncode == 1
    assert message in result.stderr
    assert not (tmp_path / "log").exists()
