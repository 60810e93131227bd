"""spmd.manual on the runtime, against the same function written for one device in PyTorch."""

import json

import pytest
import safetensors.torch
import torch
from cuda_support import run
from support import assert_close

MODEL = """
spmd.mesh @mesh = <["d"=2, "m"=2, "n"=2]>
!x = tensor<{shape}xf32>
!y = tensor<{result}xf32>
!a = tensor<{entry}xf32>
!b = tensor<{exit}xf32>
func.func @main(%x: !x {{spmd.name = "x", spmd.role = "parameter"}}, %c: !y {{spmd.name = "c"}})
    -> tensor<f32> {{
  %y = spmd.manual {{{axes}}} on @mesh (%x) ins [#spmd.sharding<@mesh, {ins}>]
      outs [#spmd.sharding<@mesh, {outs}>] : (!x) -> !y {{
  ^bb0(%input: !a):
    %a = nn.sin %input : (!a) -> !a
    {body}
    %output = nn.mul %b, %b : (!b, !b) -> !b
    spmd.yield %output : !b
  }}
  %weighted = nn.mul %y, %c : (!y, !y) -> !y
  %loss = nn.reduce sum %weighted dims [0, 1] : (!y) -> tensor<f32>
  return %loss : tensor<f32>
}}
"""

WHOLE, ROWS, COLUMNS = "[{}, {}]", '[{"m"}, {}]', '[{}, {"m"}]'
RESIZES = "on @mesh : !a -> !b"

# The shapes of x, its shard, the result's shard and the result; the shardings; the body, from
# %a to %b; and what all that makes of sin(x).
CASES = {
    "all_reduce": (
        "5x6 5x3 5x3 5x3",
        (COLUMNS, WHOLE),
        '%b = spmd.all_reduce sum{"m"} %a on @mesh : !a',
        lambda a: (a[:, :3] + a[:, 3:]) ** 2,
    ),
    "uneven operand, partial result": (
        "5x5 5x3 5x3 5x3",
        (COLUMNS, WHOLE + ', partial = sum{"m"}'),
        "%b = nn.exp %a : (!a) -> !b",
        lambda a: sum(torch.nn.functional.pad(a, (0, 1)).exp().square().chunk(2, 1)),
    ),
    "uneven all_gather": (
        "5x5 5x3 5x5 5x5",
        (COLUMNS, WHOLE),
        f'%b = spmd.all_gather {{"m"}} %a dim 1 {RESIZES}',
        lambda a: a**2,
    ),
    "uneven all_slice": (
        "5x5 5x5 5x3 5x5",
        (WHOLE, COLUMNS),
        f'%b = spmd.all_slice {{"m"}} %a dim 1 {RESIZES}',
        lambda a: a**2,
    ),
    "reduce_scatter": (
        "8x6 4x6 4x3 4x6",
        (ROWS, COLUMNS),
        f'%b = spmd.reduce_scatter sum{{"m"}} %a dim 1 {RESIZES}',
        lambda a: (a[:4] + a[4:]) ** 2,
    ),
    "all_to_all": (
        "8x6 4x6 8x3 8x6",
        (ROWS, COLUMNS),
        f'%b = spmd.all_to_all {{"m"}} %a split 1 concat 0 {RESIZES}',
        lambda a: a**2,
    ),
    "permute": (
        "5x8 5x2 5x2 5x8",
        ('[{}, {"m", "n"}]',) * 2,
        '%b = spmd.permute {"m", "n"} to {"n", "m"} %a on @mesh : !a',
        lambda a: a[:, [0, 1, 4, 5, 2, 3, 6, 7]] ** 2,
    ),
    "shift": (
        "5x8 5x2 5x2 5x8",
        ('[{}, {"m", "n"}]',) * 2,
        '%turned = spmd.shift {"m", "n"} %a by -1 cyclic on @mesh : !a\n'
        '%b = spmd.shift {"m", "n"} %turned by 2 on @mesh : !a',
        lambda a: torch.nn.functional.pad(a[:, 2:6], (4, 0)) ** 2,
    ),
    "permute_pairs": (
        "5x8 5x2 5x2 5x8",
        ('[{}, {"m", "n"}]',) * 2,
        '%b = spmd.permute_pairs {"m", "n"} %a from [0, 3, 2] to [3, 1, 2] on @mesh : !a',
        lambda a: torch.nn.functional.pad(a[:, [6, 7, 4, 5, 0, 1]], (2, 0)) ** 2,
    ),
    "axis_index": (
        "8x6 4x6 4x6 8x6",
        (ROWS, ROWS),
        '%i = spmd.axis_index "m" on @mesh\n'
        "%shifted = nn.iota dim 0 offset %i : !a\n"
        "%b = nn.add %a, %shifted : (!a, !a) -> !b",
        lambda a: (a + torch.tensor([0, 1, 2, 3, 1, 2, 3, 4])[:, None]) ** 2,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_loss_and_gradient_are_pytorchs(case, tmp_path):
    shapes, (ins, outs), body, function = CASES[case]
    types = dict(zip(("shape", "entry", "exit", "result"), shapes.split(), strict=True))
    axes = '"m", "n"' if '"n"' in ins else '"m"'
    model, plan, bundle = tmp_path / "model.mlir", tmp_path / "plan.json", tmp_path / "bundle"
    model.write_text(MODEL.format(axes=axes, ins=ins, outs=outs, body=body, **types))
    x, c = (torch.randn([int(n) for n in types[key].split("x")]) for key in ("shape", "result"))
    weights, inputs, outputs = (tmp_path / f"{name}.safetensors" for name in "wio")
    safetensors.torch.save_file({"x": x}, weights)
    safetensors.torch.save_file({"c": c}, inputs)
    loss = (function(x.requires_grad_().sin()) * c).sum()
    expected = {"loss": loss.detach(), "grad.x": torch.autograd.grad(loss, x)[0]}

    # A free axis passes through the body; a manual one on the wrong dimension must not.
    for rows in (["m", "d"] if ins == ROWS else "d", ["d", "m"]):
        plan.write_text(json.dumps({"grad": True, "shard": {"x": [rows, None]}}))
        run("spmd-check", model, "--plan", plan)
        run("spmd-compile", model, "--plan", plan, "-o", bundle)
        run("spmd-run", bundle, "--weights", weights, "--inputs", inputs, "-o", outputs)
        assert_close(safetensors.torch.load_file(outputs), expected)
