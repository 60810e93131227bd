"""A pass that runs twice, too early, too late or not at all is refused, or does no harm."""

import re
import subprocess
from pathlib import Path

import pytest

MODEL = """
!x = tensor<5x6xf32>
func.func @main(
    %ids: tensor<5xi64> {spmd.name = "ids"},
    %labels: tensor<5xi64> {spmd.name = "labels"},
    %table: tensor<7x6xf32> {spmd.name = "table", spmd.role = "parameter"},
    %head: tensor<6x7xf32> {spmd.name = "head", spmd.role = "parameter"}
) -> (tensor<f32> {spmd.name = "loss"}) {
  %x = nn.embedding %table, %ids : (tensor<7x6xf32>, tensor<5xi64>) -> !x
  %y, %mask = nn.dropout %x {p = 0.25} : (!x) -> (!x, tensor<5x6xi1>)
  %logits = nn.matmul %y, %head : (!x, tensor<6x7xf32>) -> tensor<5x7xf32>
  %loss, %lse = nn.cross_entropy mean %logits, %labels
      : (tensor<5x7xf32>, tensor<5xi64>) -> (tensor<f32>, tensor<5xf32>)
  return %loss : tensor<f32>
}
"""
PLAN = """
mesh: {data: 2, model: 2}
shard: {ids: [data], head: [null, model]}
microbatches: 2
optimizer: {kind: sgd, lr: 0.5}
"""
UP_TO_CORE = [
    "--nn-simplify",
    "--nn-fuse-linear-loss",
    "--nn-prepare",
    "--nn-differentiate",
    "--nn-apply-gradients=optimizer=sgd lr=0.5",
    "--spmd-annotate=plan=plan.yaml",
    "--spmd-propagate",
    "--spmd-expand",
    "--spmd-insert-reshards",
    "--spmd-to-collectives",
    "--spmd-optimize-collectives",
    "--spmd-local-shapes",
    "--nn-split-sums",
    "--nn-serialize",
    "--nn-cut-stages",
    "--nn-localize",
    "--nn-bucket-collectives",
    "--nn-to-core",
]
BACK_END = ["--exec-fuse", "--exec-guard", "--exec-overlap", "--exec-schedule"]
FLOW = UP_TO_CORE + BACK_END
OTHERS = [
    "--nn-assign-stages=plan=plan.yaml",
    "--nn-bind-custom-ops",
    "--nn-inline-custom-ops",
    "--nn-select-kernels",
    "--nn-select-loss",
    "--nn-set-precision",
    "--spmd-load-rules",
    "--spmd-query-rules",
    "--spmd-report",
    "--spmd-verify-input",
]


@pytest.fixture(autouse=True)
def in_folder_with_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(MODEL)
    (tmp_path / "plan.yaml").write_text(PLAN)


def is_accepted(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert "differs" not in done.stderr, f"{command}\n{done.stderr}"
    if done.returncode != 0:
        assert done.returncode == 1, f"{command}\n{done.stderr}"
        assert re.search(r":\d+:\d+: error: ", done.stderr), f"{command}\n{done.stderr}"
    return done.returncode == 0


def run_passes(passes):
    return is_accepted("spmd-opt", "model.mlir", *passes, "-o", "out.mlir")


def gives_one_device_result(passes):
    """False if the program is refused."""
    check = ["spmd-check", "model.mlir", "--plan=plan.yaml", "--partitioned=out.mlir", "--steps=2"]
    return run_passes(passes) and is_accepted(*check)


def test_the_flow_in_order():
    assert gives_one_device_result(UP_TO_CORE)
    assert run_passes(FLOW)
    usage = subprocess.run(["spmd-opt", "--help"], capture_output=True, text=True, check=True)
    pipelines = {"--spmd-partition", "--spmd-pipeline"}
    registered = set(re.findall(r"^\s+(--(?:spmd|nn|exec)-[\w-]+)", usage.stdout, re.M)) - pipelines
    assert registered == {flag.partition("=")[0] for flag in FLOW + OTHERS}


@pytest.mark.parametrize("flag", UP_TO_CORE)
def test_a_misplaced_pass_changes_no_value(flag):
    place = UP_TO_CORE.index(flag)
    before, after = UP_TO_CORE[:place], UP_TO_CORE[place + 1 :]
    gives_one_device_result([*before, *after])
    gives_one_device_result([*before, flag, flag, *after])
    gives_one_device_result([*before, flag, *after, flag])
    gives_one_device_result([*before[:-1], flag, *before[-1:], *after])
    gives_one_device_result([flag, *before, *after])


def test_the_core_has_no_position_for_a_microbatch_without_its_loop():
    early = UP_TO_CORE[: UP_TO_CORE.index("--nn-serialize")]
    assert not run_passes([*early, "--nn-to-core"])


@pytest.mark.parametrize(
    ("last", "plan", "message"),
    [
        ("--nn-prepare", "seed: 7", "the model has a seed already"),
        (UP_TO_CORE[4], PLAN, "the model has an optimizer's state already"),
        (
            "--nn-simplify",
            'optimizer: {kind: sgd, groups: [{params: ["*"]}, {params: [head], lr: 0}]}',
            "earlier groups take all the parameters of this one",
        ),
    ],
)
def test_a_setting_that_comes_too_late_is_refused(last, plan, message):
    assert run_passes(UP_TO_CORE[: UP_TO_CORE.index(last) + 1])
    Path("plan.yaml").write_text(plan)
    command = ["spmd-compile", "out.mlir", "--plan=plan.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert message in done.stderr


def test_each_pass_takes_or_refuses_every_form_of_the_program():
    forms = []
    for count in range(len(FLOW) + 1):
        assert run_passes(FLOW[:count])
        forms.append(Path("out.mlir").read_text())
    Path("forms.mlir").write_text("// -----\n".join(forms))
    for flag in FLOW + OTHERS:
        is_accepted("spmd-opt", "forms.mlir", "--split-input-file", flag)
