"""sw.parallelize in one process, against the same module in plain PyTorch."""

import copy
import inspect
import pickle
import time

import pytest
import torch
from support import (
    Function,
    assert_close,
    count_calls,
    count_traces,
    gpt2_plan,
    on_meta,
    tiny_gpt2,
    token_batch,
)
from torch import nn
from torch.utils.checkpoint import checkpoint

import shardwright as sw
from shardwright import cached_program
from shardwright.native.devices import DeviceTensor
from shardwright.parallel import progress

DATA = {"mesh": {"data": 2}, "shard": {"inputs.0": ["data", None]}}


def gradients(module):
    return {name: x.grad for name, x in module.named_parameters() if x.grad is not None}


def twins(module, **plan):
    """The parallelized module, and the oracle."""
    return sw.parallelize(copy.deepcopy(module), **plan), module


def product(function=lambda y: y):
    return Function(lambda self, x: function(x @ self.w), w=torch.randn(4, 3))


@pytest.mark.parametrize(
    "plan",
    [
        gpt2_plan({"data": 2, "model": 2}, fsdp="data"),
        gpt2_plan({"data": 3}, fsdp="data", regather=False, recompute=True),
    ],
    ids=["fsdp x tensor", "recomputed"],
)
def test_gpt2_accumulates_clips_and_steps_as_in_pytorch(plan):
    seen = []
    for model in twins(tiny_gpt2(layers=1), **plan):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for step in range(2):
            optimizer.zero_grad()
            first, second = (model(**token_batch(3 * step + i)) for i in range(2))
            (first.loss + 2 * second.loss).backward()
            model(**token_batch(3 * step + 2)).loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
        seen.append({"logits": first.logits, "norm": norm, **gradients(model)})
    assert_close(*seen)


def test_new_sizes_cost_neither_a_trace_nor_a_compile(monkeypatch):
    ours, theirs = twins(tiny_gpt2(layers=1), **gpt2_plan({"data": 2}))
    traces = count_traces(monkeypatch)
    programs = count_calls(monkeypatch, cached_program.CachedProgram, "__init__")
    for rows, length in [(4, 16), (4, 13), (4, 15), (3, 14), (4, 9), (2, 5)]:
        batch = {name: x[:rows] for name, x in token_batch(length, length).items()}
        ends = length - torch.arange(rows)[:, None]
        batch["attention_mask"] = (torch.arange(length) < ends).long()
        seen = []
        for model in (ours, theirs):
            model.zero_grad()
            result = model(**batch)
            result.loss.backward()
            seen.append({"loss": result.loss, "logits": result.logits, **gradients(model)})
        assert_close(*seen)
    # Forward and backward, for the first sizes alone and for all up to those.
    assert (len(traces), len(programs)) == (2, 4)


def test_a_cropped_result_can_be_written_to():
    ours, theirs = twins(product(), **DATA)
    for x in (torch.randn(8, 4), torch.randn(5, 4)):
        for model in (ours, theirs):
            model(x).add_(1).square().sum().backward()
    assert_close(gradients(ours), gradients(theirs))


def test_a_second_start_takes_its_programs_from_the_cache(monkeypatch):
    first, x = product(torch.sin), torch.randn(5, 4)
    second = copy.deepcopy(first)
    sw.parallelize(first, **DATA)(x).sum().backward()
    compiles = count_calls(monkeypatch, cached_program, "ShardedProgram")
    sw.parallelize(second, **DATA)(x).sum().backward()
    assert not compiles
    assert torch.equal(first.w.grad, second.w.grad)


def test_the_tiled_loss_is_cut_in_two():
    def loss(self, x, labels):
        return sw.linear_cross_entropy(x.tanh() * self.scale, self.w, labels, tile_factor=3)

    x, labels = torch.randn(13, 4), torch.randint(7, (13,))
    module = Function(loss, w=torch.randn(7, 4), scale=torch.randn(4))
    ours, theirs = twins(module, mesh={"model": 2}, shard={"w": ["model", None]})
    for model in (ours, theirs):
        (3 * model(x, labels)).backward()
    assert_close(gradients(ours), gradients(theirs))


def test_backward_sees_the_masks_of_its_own_call():
    module = Function(lambda self, x: nn.functional.dropout(x * self.w, 0.5), w=torch.ones(6, 50))
    model, x = sw.parallelize(module, **DATA), torch.ones(6, 50)
    torch.manual_seed(1)
    first, second = model(x), model(x)
    assert not torch.equal(first, second)
    for y in (first, second):
        assert torch.equal(torch.autograd.grad(y.sum(), model.w)[0], y)
    torch.manual_seed(1)
    assert torch.equal(model(x), first)


def test_padding_and_the_mesh_leave_the_masks_alone():
    module = Function(lambda self, x: nn.functional.dropout(x * self.w, 0.5), w=torch.ones(1))
    padded, exact = sw.parallelize(copy.deepcopy(module), **DATA), sw.parallelize(module)
    padded(torch.ones(8, 16))
    seen = []
    for model in (padded, exact):
        torch.manual_seed(1)
        x = torch.ones(5, 11, requires_grad=True)
        (y := model(x)).sum().backward()
        assert torch.equal(x.grad, y)
        seen.append(y)
    assert torch.equal(*seen)


def test_a_compiled_step_and_the_loop_may_take_turns():
    ours, theirs = twins(product(lambda y: y.tanh().sum()), **DATA)
    x = torch.randn(5, 4)
    optimizer, plain = (torch.optim.SGD(m.parameters(), 0.1, 0.9) for m in (ours, theirs))
    step = sw.compile(ours, (x,), optimizer=optimizer, fsdp="data", **DATA)
    for is_compiled in (True, False, True, False):
        if is_compiled:
            step(x)
        for model, each in [(theirs, plain), (ours, optimizer)][: 2 - is_compiled]:
            model(x).backward()
            each.step()
            each.zero_grad()
    assert_close(ours.w, theirs.w)


def test_a_call_that_runs_again_for_other_results_draws_the_same_masks():
    def two(self, x):
        y = nn.functional.dropout(x * self.w, 0.5)
        return y.sum(), y

    model = sw.parallelize(Function(two, w=torch.ones(6, 50)))
    _, y = model(torch.ones(6, 50))
    y.sum().backward()
    assert torch.equal(model.w.grad, y)


def test_checkpointing_from_outside_draws_the_same_masks():
    model = Function(lambda self, x: nn.functional.dropout(x * self.w), w=torch.ones(6, 50))
    x = torch.ones(6, 50, requires_grad=True)
    y = checkpoint(sw.parallelize(model, seed=3), x, use_reentrant=True)
    y.sum().backward()
    assert torch.equal(model.w.grad, y)


def test_a_teacher_swapped_in_before_backward_leaves_no_trace():
    plan = {"mesh": {"model": 2}, "shard": {"w": [None, "model"]}}
    models, x = twins(product(torch.tanh), **plan), torch.randn(5, 4, requires_grad=True)
    seen = []
    for model in models:
        y, own = model(x), model.w.data.clone()
        model.w.data.mul_(3)
        with torch.no_grad():
            model(x)
        model.w.data.copy_(own)
        seen.append(torch.autograd.grad(y.sum(), x)[0])
    assert_close(*seen)


@pytest.mark.parametrize(
    "look",
    [
        lambda loss, hidden: (hidden.register_hook(lambda x: 0.1 * x), loss.backward()),
        lambda loss, hidden: (hidden.retain_grad(), (loss + hidden.sum()).backward()),
        lambda loss, hidden: torch.autograd.grad(loss, hidden, allow_unused=True),
    ],
)
def test_the_gradient_between_two_results_is_refused(look):
    ours, theirs = twins(product(lambda y: (y.square().sum(), y)))
    x = torch.randn(5, 4)
    with pytest.raises(sw.Error, match="computes its result 'result0' from 'result1'"):
        look(*ours(x))
    for model in (ours, theirs):
        model.zero_grad()
        _, hidden = model(x)
        hidden.register_hook(lambda x: 0.1 * x)
        hidden.sum().backward()
    assert_close(gradients(ours), gradients(theirs))


def test_a_loop_that_decodes_with_the_cache_is_refused():
    model, ids = sw.parallelize(tiny_gpt2().eval()), token_batch()["input_ids"]
    with torch.no_grad(), pytest.raises(sw.Error, match="pass the whole sequence"):
        model(ids[:, -1:], past_key_values=model(ids[:, :-1]).past_key_values)


def test_a_skipped_layer_gets_no_gradient():
    model = sw.parallelize(sw.LayerDrop([nn.Linear(4, 4)], p=0.5))
    x, outcomes = torch.randn(3, 4, requires_grad=True), set()
    for _ in range(12):
        model.zero_grad()
        y = model(x)
        y.sum().backward()
        outcomes.add((torch.equal(y, x), model[0].weight.grad is None))
    assert outcomes == {(True, True), (False, False)}


def test_a_loss_in_an_attribute_has_its_gradient():
    def keep(self, x):
        self.last_loss = (x @ self.w).square().mean()
        return (x @ self.w).argmax(-1)

    ours, theirs = twins(Function(keep, w=torch.randn(4, 3)), **DATA)
    for x in torch.randn(2, 5, 4):
        for model in (ours, theirs):
            assert not model(x).requires_grad
            model.last_loss.backward()
    assert_close(gradients(ours), gradients(theirs))


def test_hooks_of_the_module_and_its_parameters_run_once():
    ours, theirs = twins(product(), **DATA)
    x = torch.randn(5, 4)
    for model in (ours, theirs):
        model.register_forward_hook(lambda _, __, y: y + 1)
        model.w.register_hook(lambda grad: -grad)
        model(x).square().sum().backward()
    assert_close(gradients(ours), gradients(theirs))


def test_autocast_around_the_call_is_followed():
    ours, theirs = twins(product(), **DATA)
    x = torch.randn(5, 4)
    for model in (ours, theirs):
        with torch.autocast("cpu", torch.bfloat16):
            y = model(x)
        assert y.dtype == torch.bfloat16
        y.sum().backward()
    assert_close(gradients(ours), gradients(theirs), 2**-7)


def test_a_steady_loop_traces_once_and_copies_no_weight(monkeypatch):
    model = sw.parallelize(product(torch.tanh), **DATA)
    optimizer = torch.optim.Adam(model.parameters())
    traces, copies = count_traces(monkeypatch), count_calls(monkeypatch, DeviceTensor, "write")
    for x in torch.randn(3, 5, 4):
        model(x).sum().backward()
        optimizer.step()
    assert (len(traces), len(copies)) == (1, 0)


def test_the_module_keeps_its_class_and_can_be_copied_pickled_and_compiled():
    layer, x = nn.Linear(4, 3), torch.randn(5, 4)
    expected, signature = layer(x), inspect.signature(layer.forward)
    assert sw.parallelize(layer, mesh={"model": 2}, shard={"weight": ["model", None]}) is layer
    assert type(layer) is nn.Linear
    assert inspect.signature(layer.forward) == signature
    twin, restored = copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))
    assert_close(sw.compile(layer, (x,))(x), expected)
    nn.init.zeros_(layer.weight)
    assert_close(twin(x), expected)
    assert twin(x).grad_fn.name() == layer(x).grad_fn.name() != restored(x).grad_fn.name()
    assert_close(restored(x), expected)


def test_a_pattern_may_name_an_argument_that_a_call_leaves_out():
    class Scaled(nn.Linear):
        def forward(self, x, scale=None):
            return super().forward(x if scale is None else x * scale)

    ours, theirs = twins(Scaled(4, 3), mesh={"data": 2}, shard={"scale": ["data", None]})
    x = torch.randn(5, 4)
    assert_close(ours(x), theirs(x))


def test_only_long_work_is_announced(monkeypatch, capsys):
    with progress.announcing("waiting", is_quiet=False):
        pass
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    with progress.announcing("waiting", is_quiet=False):
        while "shardwright: waiting ..." not in capsys.readouterr().err:
            time.sleep(0.01)
    assert capsys.readouterr().err.endswith(" s\n")


def test_backward_refuses_what_it_cannot_do_and_can_go_on():
    ours, theirs = twins(product(torch.tanh))
    x = torch.randn(5, 4)
    loss = ours(x).sum()
    with pytest.raises(sw.Error, match="no second derivative; leave out create_graph"):
        torch.autograd.grad(loss, ours.w, create_graph=True)
    loss.backward()
    theirs(x).sum().backward()
    assert_close(gradients(ours), gradients(theirs))
    y = ours(x)
    y.backward(torch.ones_like(y))
    with pytest.raises(sw.Error, match="pass retain_graph=True"):
        y.backward(torch.ones_like(y))
    loss = ours(x).sum()
    torch.optim.SGD(ours.parameters()).step()
    with pytest.raises(sw.Error, match=r"'w' was changed in place .* before the optimizer's step"):
        loss.backward()


def test_a_gradient_that_would_be_lost_is_refused():
    outside = torch.randn(3, requires_grad=True)
    model = sw.parallelize(product(lambda y: y * outside))
    with pytest.raises(sw.Error, match="neither an argument nor a parameter"):
        model(torch.randn(5, 4))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"clip_norm": 1.0}, r"takes no clip_norm=; call torch.nn.utils.clip_grad_norm_"),
        ({"microbatches": 2}, r"takes no microbatches=; call the module .* or use sw.compile"),
        ({"stages": "pipe"}, r"takes no stages=; .* or use sw.compile"),
        ({"mesh": [2]}, "mesh= takes a dictionary"),
        ({"target": "tpu"}, "target= must be 'cpu' or 'cuda'"),
        ({"mseh": {"data": 2}}, "did you mean 'mesh'"),
        ({"shard": {"v": [None]}}, "'v' matches none"),
    ],
)
def test_bad_keywords_name_the_way_out(keywords, message):
    with pytest.raises(sw.Error, match=message):
        sw.parallelize(product(), **keywords)(torch.randn(5, 4))


def test_compiled_modules_name_the_way_out():
    x = torch.randn(5, 4)
    for enter in (sw.parallelize, lambda module: sw.compile(module, (x,))):
        with pytest.raises(sw.Error, match=r"leave out torch.compile, or pass .* _orig_mod"):
            enter(torch.compile(product()))
    with pytest.raises(sw.Error, match=r"takes the torch.nn.Module, not a Step"):
        sw.parallelize(sw.compile(product(), (x,)))
    with pytest.raises(sw.Error, match="parallelized already"):
        sw.parallelize(sw.parallelize(product()))


def test_a_compiled_part_is_traced_as_it_was_written():
    theirs, x = nn.Sequential(nn.Linear(4, 3), nn.Tanh()), torch.randn(5, 4)
    ours = copy.deepcopy(theirs)
    ours[0], ours[1].forward = torch.compile(ours[0]), torch.compile(ours[1].forward)
    assert_close(sw.parallelize(ours)(x), theirs(x))


def test_a_meta_module_starts_with_the_values_of_a_compiled_step():
    def make():
        return nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6))

    model, compiled, x = on_meta(make), on_meta(make), torch.randn(5, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    sw.compile(model, (x,)).report()
    sw.parallelize(model, seed=7, mesh={"data": 2}, fsdp="data")
    expected = sw.compile(compiled, (x,), seed=7)(x)
    assert_close(model.state_dict(), compiled.state_dict(), 0)
    assert_close(model(x), expected)
    model(x).sum().backward()
    optimizer.step()
    assert torch.equal(model[1].bias, torch.full((6,), -5.0))


def test_a_meta_module_without_an_initializer_names_the_way_out():
    module = on_meta(product)
    with pytest.raises(sw.Error, match=r"(?s)'w' is a meta tensor.*call to_empty\(\) before"):
        sw.parallelize(module)
    sw.parallelize(module.to_empty(device="cpu")).load_state_dict({"w": torch.ones(4, 3)})
    assert torch.equal(module(torch.ones(1, 4)), torch.full((1, 3), 4.0))
