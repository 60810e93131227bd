"""Calls whose batch size and length change."""

import copy
import subprocess

import hugging_face
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from support import (
    TRAINING_PLANS,
    Function,
    SkippingGpt2,
    assert_close,
    count_calls,
    count_traces,
    gpt2_plan,
    pytorch_gradients,
    tiny_gpt2,
    token_batch,
)

import shardwright as sw
from shardwright.program import Program

pytestmark = pytest.mark.filterwarnings("error:the step is")


def cut(batch, rows, length):
    return {name: x[:rows, :length].contiguous() for name, x in batch.items()}


@pytest.mark.parametrize(
    ("name", "attention"),
    [
        ("llama", "sdpa"),
        ("llama", "eager"),
        ("mistral", "sdpa"),
        ("bert", "eager"),
        ("bart", "sdpa"),
    ],
)
def test_hugging_face_models_take_any_padded_batch(name, attention, monkeypatch):
    model = hugging_face.tiny(name, attention)
    plan = hugging_face.plan(name.replace("mistral", "llama"), {"data": 2, "model": 2})
    step = sw.compile(model, (), hugging_face.padded_batch(), grad=True, **plan)
    traces = count_traces(monkeypatch)
    for number, (rows, length) in enumerate([(13, 9), (5, 7), (13, 10), (3, 5)]):
        batch = cut(hugging_face.padded_batch(number), rows, length)
        hugging_face.assert_trains_like_pytorch(step, model, batch)
    assert len(traces) == 1


def test_source_and_target_lengths_vary_apart(monkeypatch):
    def batch(source, target):
        whole = hugging_face.padded_batch()
        return cut(whole, 4, source) | {"labels": whole["labels"][:4, :target].contiguous()}

    model = hugging_face.tiny("bart")
    step = sw.compile(model, (), batch(11, 11), grad=True)
    traces = count_traces(monkeypatch)
    for lengths in [(9, 9), (5, 7), (10, 5), (7, 7)]:
        hugging_face.assert_trains_like_pytorch(step, model, batch(*lengths))
    assert len(traces) == 2


PLANS = {
    "three axes": TRAINING_PLANS["fsdp x sequence x tensor"],
    "microbatches": gpt2_plan({"data": 2}, microbatches=3, recompute=["*.h.0"]),
    "stages": gpt2_plan({"stage": 2, "data": 2}, microbatches=3, stages={"axis": "stage"}),
}


@pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
def test_training_has_the_values_and_masks_of_exact_programs(plan):
    ours, theirs = tiny_gpt2(dropout=0.2), tiny_gpt2(dropout=0.2)
    optimizer, exact = (torch.optim.SGD(x.parameters(), 0.1, 0.9) for x in (ours, theirs))
    step = sw.compile(ours, (), token_batch(), optimizer=optimizer, seed=3, **plan)
    for number, sizes in enumerate([(13, 11), (11, 7), (2, 5)]):
        batch = cut(token_batch(number), *sizes)
        assert_close(step(**batch), sw.compile(theirs, (), batch, optimizer=exact, seed=3)(**batch))
    assert_close(ours.state_dict(), theirs.state_dict())


def test_layer_drop_skips_the_same_layers():
    model = SkippingGpt2()
    step = sw.compile(model, (), token_batch(), grad=True)
    batch = cut(token_batch(), 5, 7)
    exact = sw.compile(model, (), batch, grad=True)
    for seed in range(1, 5):
        results = []
        for function in (step, exact):
            torch.manual_seed(seed)
            results.append(function(**batch)[1])
        assert_close(*results)


def test_results_have_their_real_shapes():
    model, ids = tiny_gpt2().eval(), token_batch()["input_ids"]
    step = sw.compile(model, (ids,), **gpt2_plan({"data": 2, "model": 2}))
    for part in (ids[:5, :7], ids[:1, :5], ids[:3, :1], ids):
        assert_close(step(part).logits, model(part).logits.detach())


def test_many_lengths_take_one_trace_and_few_programs_even_beyond_the_example(monkeypatch):
    model = Function(lambda self, x: (x * self.w).softmax(1).square().mean(), w=torch.randn(3))
    step = sw.compile(model, (torch.randn(4, 20, 3),), grad=True)
    traces, programs = count_traces(monkeypatch), count_calls(monkeypatch, Program, "__init__")
    for length in torch.randint(2, 513, (200,)).tolist():
        x = torch.randn(4, length, 3)
        assert_close(step(x)[1], pytorch_gradients(model, x)[1])
    assert len(traces) == 1
    assert len(programs) <= 8


def branching(self, x):
    y = x * self.w
    if x.shape[0] > 1:
        y = y - y.mean(0)
    if x.shape[1] % 2:
        y = F.pad(y, (0, 1), value=1.0)
    return (y[:, :6] if x.shape[1] > 8 else y.flip(1)).cumsum(1).square().sum()


def test_branches_on_sizes_are_followed():
    model = Function(branching, w=torch.randn(()))
    step = sw.compile(model, (torch.randn(4, 10),), grad=True)
    for shape in [(4, 14), (3, 12), (3, 7), (1, 7), (2, 5), (2, 8), (5, 9), (2, 1), (4, 18)]:
        x = torch.randn(shape)
        assert_close(step(x)[1], pytorch_gradients(model, x)[1])


def test_a_bound_stays_within_a_table_of_positions():
    model = Function(lambda self, x: (x * self.w[: x.shape[1]]).sum(), w=torch.randn(21))
    step = sw.compile(model, (torch.randn(2, 5),), grad=True)
    for length in (17, 20, 21, 19):
        x = torch.randn(2, length)
        assert_close(step(x)[1], pytorch_gradients(model, x)[1])
    with pytest.raises(sw.Error, match=r"test_sizes\.py"):
        step(torch.randn(2, 22))


def test_a_position_beyond_the_table_is_an_error_and_padding_is_not():
    model = tiny_gpt2().eval()
    model.transformer.wpe = torch.nn.Embedding(14, 32)
    ids = token_batch(length=15)["input_ids"]
    step = sw.compile(model, (ids[:, :5],))
    assert_close(step(ids[:, :13]).logits, model(ids[:, :13]).logits.detach())
    with pytest.raises(sw.Error, match="out of range"):
        step(ids)


def test_padding_divides_nothing_by_zero():
    model = Function(lambda self, x: x // (x.shape[0] - torch.arange(x.shape[0])))
    step = sw.compile(model, (torch.arange(9),))
    assert_close(step(torch.arange(5) * 7), model(torch.arange(5) * 7))


def test_a_loop_over_the_length_is_compiled_for_each_and_says_so():
    def recur(self, x):
        return sum((x[:, t] * self.w).sum() * t for t in range(x.shape[1]))

    model = Function(recur, w=torch.randn(()))
    step = sw.compile(model, (torch.randn(2, 3),), grad=True)
    with pytest.warns(UserWarning, match=r"anew for each size.*dimension 1 of 'inputs\.0'"):
        for length in (4, 5, 6):
            x = torch.randn(2, length)
            assert_close(step(x)[1], pytorch_gradients(model, x)[1])


def count_tokens(self, x):
    self.tokens = x.numel()
    return x + 1


def grow_table(self, x):
    if x.shape[1] > self.tokens:
        self.tokens = x.shape[1]
    return x + self.tokens


@pytest.mark.parametrize(
    "function",
    [
        count_tokens,
        grow_table,
        lambda self, x: x * (2 if isinstance(x.shape[1], int) else 3),
        lambda self, x: x * {"6": 2}.get(str(x.shape[1]), 3),
    ],
)
def test_python_sees_a_size_as_the_int_that_it_is(function):
    ours, theirs = Function(function), Function(function)
    ours.tokens = theirs.tokens = 0
    step = sw.compile(ours, (torch.randn(2, 4),))
    with pytest.warns(UserWarning, match="compiled anew for each size"):
        for length in (4, 6, 5, 9):
            x = torch.randn(2, length)
            assert_close(step(x), theirs(x))
            assert (type(ours.tokens), ours.tokens) == (int, theirs.tokens)


def test_buffers_get_the_statistics_of_the_real_rows():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    reference = copy.deepcopy(model)
    step = sw.compile(model, (torch.randn(9, 3),))
    for rows in (5, 7, 9):
        x = torch.randn(rows, 3)
        assert_close(step(x), reference(x).detach())
    assert_close(model.state_dict(), reference.state_dict())


def test_spmd_run_takes_any_size_within_the_bundles_bounds(tmp_path):
    model, ids = tiny_gpt2().eval(), token_batch()["input_ids"]
    step = sw.compile(model, (ids,), **gpt2_plan({"data": 2}))
    step(ids[:, :10])
    step.save(tmp_path / "bundle")
    step.save_weights(tmp_path / "weights")

    def run(part):
        safetensors.torch.save_file({"input_ids": part.contiguous()}, tmp_path / "inputs")
        command = ["spmd-run", "bundle", "--weights=weights", "--inputs=inputs", "-o", "results"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for part in (ids[:3, :6], ids):
        assert run(part).stderr == ""
        results = safetensors.torch.load_file(tmp_path / "results")
        assert_close(results, {"logits": model(part).logits.detach()})
    assert "has the size 22, but the bundle takes 1 to 11" in run(ids.repeat(1, 2)).stderr
    assert "the program is for sizes with size(input_ids,0) >= 2" in run(ids[:1]).stderr


def test_padding_writes_nothing_by_index():
    def reverse_and_mark(self, x, marked):
        y = (x * self.w).index_copy(1, x.shape[1] - 1 - torch.arange(x.shape[1]), x.cos() * self.w)
        y = y.index_fill(1, marked[0] // 2, self.w.sin())
        return (y.scatter(1, marked, self.w.square().expand(marked.shape)) * x).sum()

    def batch(rows, length):
        return torch.randn(rows, length), torch.rand(rows, length).argsort()[:, : length - 3]

    model = Function(reverse_and_mark, w=torch.tensor(1.5))
    step = sw.compile(model, batch(4, 12), grad=True)
    for sizes in [(4, 9), (3, 10), (2, 7)]:
        inputs = batch(*sizes)
        loss, gradients = step(*inputs)
        expected_loss, expected = pytorch_gradients(model, *inputs)
        assert_close({"loss": loss, **gradients}, {"loss": expected_loss, **expected})
