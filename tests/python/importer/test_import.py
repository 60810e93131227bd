"""What torch.export gets silently wrong, and what the importer refuses."""

import copy
import inspect

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from support import Function, assert_close, tiny_gpt2, token_batch
from torch import nn

import shardwright as sw


def test_example_inputs_that_alias_stay_separate():
    x, y = torch.randn(2, 3)
    step = sw.compile(Function(lambda _, a, b: a - 2 * b), (x, x))
    assert_close(step(x, y), x - 2 * y)


def test_results_keep_their_structure():
    def forward(_, batch, scale):
        return {"sum": batch["a"] + batch["b"], "rest": (None, [batch["a"] * scale, batch["a"]], 3)}

    batch = {"a": torch.randn(3), "b": torch.randn(3)}
    step = sw.compile(Function(forward), (batch, 2.0))
    torch.testing.assert_close(step(batch, 2.0), forward(None, batch, 2.0))
    with pytest.raises(sw.Error, match=r"'inputs\.1' is 3\.0, but the step was compiled for 2\.0"):
        step(batch, 3.0)


def test_buffers_that_forward_updates_persist():
    model, batches = nn.BatchNorm1d(4), torch.randn(2, 7, 4)
    reference = copy.deepcopy(model)
    step = sw.compile(model, (batches[0],), mesh={"data": 2}, shard={"input": ["data", None]})
    for x in batches:
        assert_close(step(x), reference(x))
    assert_close(dict(model.state_dict()), dict(reference.state_dict()))


def test_export_merges_tied_weights_even_on_meta(tmp_path):
    with torch.device("meta"):
        model = tiny_gpt2()
    sw.export(model, (token_batch()["input_ids"],), tmp_path / "model.mlir")
    text = (tmp_path / "model.mlir").read_text()
    (tied,) = (line for line in text.splitlines() if '"lm_head.weight"' in line)
    assert 'spmd.name = "transformer.wte.weight"' in tied
    assert 'loc("transformer.h.1.mlp.c_fc"("' in text
    assert [path.name for path in tmp_path.iterdir()] == ["model.mlir"]


def test_export_writes_the_weights_beside_the_model(tmp_path):
    model = nn.ModuleDict({'größe "x"': nn.Linear(3, 2)})
    model.forward = lambda x: model['größe "x"'](x)
    sw.export(model, (torch.randn(3),), tmp_path / "my model.mlir")
    saved = safetensors.torch.load_file(tmp_path / "my model.safetensors")
    assert_close(saved, dict(model.state_dict()), tolerance=0)
    assert sw.compile(model, (torch.randn(3),)).report()["collectives"] == []


def test_export_does_not_write_the_model_over_its_weights(tmp_path):
    with pytest.raises(sw.Error, match="is where the weights go"):
        sw.export(nn.Linear(3, 2), (torch.randn(3),), tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())


class Unsupported(nn.Module):
    def forward(self, x):
        y = x.mode().values[:, None] + x
        z = torch.linalg.inv(y)
        return z[z > 0].sum()


def test_one_error_lists_every_unsupported_op_with_its_line():
    with pytest.raises(sw.Error) as refusal:
        sw.compile(nn.Sequential(Unsupported()), (torch.randn(3, 3),))
    _, first_line = inspect.getsourcelines(Unsupported.forward)
    lines = [line.strip() for line in str(refusal.value).splitlines()[1:]]
    assert [line.split(".")[1] for line in lines[::2]] == ["mode", "linalg_inv", "index"]
    assert lines[1::2] == [f"at {__file__}:{first_line + i} in 0" for i in (1, 2, 3)]


def hooked(module, x):
    y = module.w * x
    y.register_hook(torch.neg)
    return y.sum()


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda m, x: x.add_(m.w).sum(), r"modifies 'inputs\.0' in place"),
        (lambda m, x: x.sum() if x.sum() > 0 else m.w.sum(), "torch.export cannot trace"),
        (lambda m, x: m.w * x, "training needs a scalar loss"),
        (lambda m, x: (m.w * x).double().sum(), "torch.float64"),
        (hooked, "hook"),
        (lambda m, x: x.outer(x).index_put((x > 0, x.long()), m.w).sum(), "a mask beside another"),
    ],
)
def test_refusals(forward, message):
    with pytest.raises(sw.Error, match=message):
        sw.compile(Function(forward, w=torch.randn(3)), (torch.randn(3),), grad=True)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda m, x: torch.no_grad()(m.w.add_)(x), "modifies 'w' in place; only buffers may"),
        (lambda m, x: x * x.sum().item(), "or Python value, depends on the data"),
        (lambda m, x: x[:0][x[:0] > 0], "with a mask, which makes the shape depend"),
        (lambda m, x: x.long().bincount(), r"test_import.py:\d+: .* give it a minlength"),
        (lambda m, x: x.masked_select(x > 0), "depends on the data"),
        (lambda m, x: x.outer(x).inverse(), "inverse.default which needs aten.linalg_inv_ex"),
        (lambda m, x: torch.rand(3, dtype=torch.half), "rand.default with the type torch.float16"),
        (lambda m, x: x.long()[None] @ x.long()[:, None], "with the type torch.int64"),
        (
            lambda m, x: x * torch.tensor([1, 2, 3], dtype=torch.uint16),
            "the constant .* the unsupported type torch.uint16",
        ),
        (
            lambda m, x: F.embedding(x.long(), m.w[:, None], scale_grad_by_freq=True),
            "with scale_grad_by_freq",
        ),
        (
            lambda m, x: sw.linear_cross_entropy(x, m.w, x.long(), reduction="none"),
            "must be 'sum' or 'mean', not 'none'",
        ),
    ],
)
def test_what_cannot_be_imported_is_refused(forward, message):
    with pytest.raises(sw.Error, match=message):
        sw.compile(Function(forward, w=torch.randn(3)), (torch.randn(3),))


def test_the_module_and_its_arguments_must_have_their_types():
    x = torch.randn(3)
    with pytest.raises(sw.Error, match=r"expected a torch\.nn\.Module, not a function"):
        sw.compile(lambda x: x, (x,))
    with pytest.raises(sw.Error, match="args must be a tuple of forward's arguments, not a Tensor"):
        sw.compile(nn.Linear(3, 2), x)
