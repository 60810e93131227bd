"""The module and the optimizer are the state: reading gives it, and changing them changes it."""

import copy
import gc
import io
import itertools
import os
import pickle

import numpy
import pytest
import safetensors.torch
import torch
import transformers
from support import (
    Function,
    assert_close,
    count_calls,
    count_traces,
    gpt2_plan,
    tiny_gpt2,
    token_batch,
)
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import shardwright as sw
from shardwright.native.devices import DeviceTensor
from shardwright.state import hollow, memory

PLAN = {
    "mesh": {"data": 2, "model": 2},
    "shard": {"x": ["data", None], "up.weight": ["model", None]},
    "fsdp": "data",
}
OTHER_PLAN = {"mesh": {"rows": 3}, "shard": {"up.weight": [None, "rows"]}}
X = torch.randn(5, 6, generator=torch.Generator().manual_seed(0))


class Mlp(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.up, self.dropout, self.down = nn.Linear(6, 9), nn.Dropout(dropout), nn.Linear(9, 2)
        self.register_buffer("shift", torch.zeros(2))

    def forward(self, x):
        return (self.down(self.dropout(self.up(x).tanh())) + self.shift - 1).square().mean()


def adamw(model):
    return torch.optim.AdamW(model.parameters(), lr=0.05, eps=1e-4)


def eager_step(model, optimizer):
    optimizer.zero_grad()
    loss = model(X)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


class Twins:
    """The same model and optimizer, trained by a step and by PyTorch."""

    def __init__(self, make_optimizer=adamw, model=None, plan=PLAN):
        self.model = model or Mlp()
        self.reference = copy.deepcopy(self.model)
        self.optimizer, self.theirs = map(make_optimizer, (self.model, self.reference))
        self.step = sw.compile(self.model, (X,), optimizer=self.optimizer, **plan)

    def train(self, count=2, step=None):
        for _ in range(count):
            assert_close((step or self.step)(X), eager_step(self.reference, self.theirs))
        return self

    def on_both(self, change):
        with torch.no_grad():
            change(self.model, self.optimizer)
            change(self.reference, self.theirs)

    def check(self):
        assert_close(dict(self.model.state_dict()), dict(self.reference.state_dict()))
        assert_close(self.optimizer.state_dict()["state"], self.theirs.state_dict()["state"])


def reloaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def in_inference_mode(model):
    with torch.inference_mode():
        return model(X).clone()


def as_data_of_another(model):
    other = torch.zeros(9, 6)
    other.data = model.up.weight
    return other


def flat(model):
    return nn.utils.parameters_to_vector(model.parameters())


@pytest.mark.parametrize(
    "read",
    [
        lambda m: dict(m.state_dict()),
        lambda m: m(X),
        in_inference_mode,
        lambda m: m.up.weight.norm(),
        lambda m: m.up.weight.data,
        lambda m: m.up.weight[2:].T,
        lambda m: torch.tensor(m.up.weight.tolist()),
        lambda m: torch.from_numpy(m.up.weight.detach().numpy()),
        lambda m: torch.stack([x.mean() for x in m.parameters()]).mean(),
        lambda m: torch.stack(torch._foreach_norm(list(m.parameters()))),
        lambda m: torch.zeros(9, 6).copy_(m.up.weight),
        lambda m: nn.Parameter(m.up.weight),
        lambda m: torch.tensor(m.up.weight),
        lambda m: torch.as_tensor(m.up.weight, dtype=torch.float64),
        lambda m: torch.autograd.Variable(m.up.weight),
        lambda m: torch.jit._script.script(m.up)(X),  # The newest PyTorch has no public name.
        lambda m: torch.from_dlpack(m.up.weight.detach()),
        as_data_of_another,
        lambda m: torch.tensor(list(repr(m.down.bias).encode()))[:20],
        lambda m: flat(copy.deepcopy(m)),
        lambda m: flat(pickle.loads(pickle.dumps(m))),
        lambda m: flat(reloaded(m)),
        lambda m: flat(m.double()),
        lambda m: flat(torch.optim.swa_utils.AveragedModel(m)),
        lambda m: torch.autograd.grad(m(X), m.up.weight)[0],
        lambda m: torch.func.grad(m)(X),
        lambda m: torch.compile(m, backend="eager")(X),
    ],
)
def test_any_read_gives_the_trained_values(read):
    twins = Twins().train()
    assert_close(read(twins.model), read(twins.reference))


def test_a_read_leaves_ordinary_tensors():
    twins = Twins().train()
    parameters = list(twins.model.parameters())
    twins.check()
    assert all(a is b for a, b in zip(parameters, twins.model.parameters(), strict=True))
    assert {type(x) for x in parameters} == {nn.Parameter}
    twins.train().check()


def test_save_pretrained_saves_the_trained_model(tmp_path):
    tiny_gpt2().save_pretrained(tmp_path / "start")
    model, batch = transformers.GPT2LMHeadModel.from_pretrained(tmp_path / "start"), token_batch()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    step = sw.compile(model, (), batch, optimizer=optimizer, **gpt2_plan({"data": 2}, fsdp="data"))
    losses = [step(**batch) for _ in range(10)]
    model.save_pretrained(tmp_path / "end")
    trained = step(**batch)
    assert trained < losses[0] - 2
    assert_close(
        transformers.GPT2LMHeadModel.from_pretrained(tmp_path / "end")(**batch).loss, trained
    )


@pytest.mark.parametrize("when", ["before compiling", "between steps"])
@pytest.mark.parametrize(
    "take",
    [
        lambda m: m.state_dict()["up.weight"],
        lambda m: m.up.weight.data[1:],
        lambda m: m.up.weight.detach().numpy(),
    ],
)
def test_an_earlier_view_stays_right_and_can_be_edited(take, when):
    model = Mlp()
    view = take(model) if when == "before compiling" else None
    twins = Twins(model=model).train()
    view, theirs = take(model) if view is None else view, take(twins.reference)
    twins.train()
    assert_close(torch.as_tensor(view), torch.as_tensor(theirs))
    view[0], theirs[0] = 0.5, 0.5
    twins.train().check()


def test_an_array_that_owns_a_parameters_memory_stays_right():
    array = numpy.zeros(3, "f")
    model = Function(lambda m: m.w.sum(), w=torch.from_numpy(array))
    step = sw.compile(model, optimizer=torch.optim.SGD(model.parameters(), lr=1))
    step()
    assert array.tolist() == [-1, -1, -1]
    array[:] = 2
    assert step() == 6


def test_a_graph_that_saved_the_old_values_is_refused_as_in_pytorch():
    model = Function(lambda m: (m.w * m.w).sum(), w=torch.ones(2))
    step = sw.compile(model, optimizer=torch.optim.SGD(model.parameters(), lr=1))
    loss = model()
    step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def load_halves(model, _):
    model.load_state_dict({key: x / 2 for key, x in model.state_dict().items()})


def halve_moments(_, optimizer):
    state = copy.deepcopy(optimizer.state_dict())
    for entries in state["state"].values():
        entries["exp_avg"] /= 2
        entries["step"] += 5
    optimizer.load_state_dict(reloaded(state))


def replace_data(model, _):
    model.up.weight.data = torch.full((9, 6), 0.1)


def fail_to_overwrite(model, _):
    with pytest.raises(RuntimeError):
        model.up.weight.copy_(torch.ones(7))


def train_eagerly(model, optimizer):
    with torch.enable_grad():
        eager_step(model, optimizer)


@pytest.mark.parametrize(
    "change",
    [
        load_halves,
        halve_moments,
        replace_data,
        fail_to_overwrite,
        train_eagerly,
        lambda m, _: m.up.weight.mul_(2),
        lambda m, _: m.up.weight.data.clamp_(-0.1, 0.1),
        lambda m, _: m.up.weight.copy_(m.up.weight.flip(0)),
        lambda m, _: m.up.bias.detach().numpy().fill(1),
        lambda m, _: nn.init.constant_(m.down.weight, 0.3),
        lambda m, _: m.shift.fill_(3),
        lambda m, _: setattr(m, "shift", torch.ones(2)),
        lambda m, _: m.up.requires_grad_(False),
        lambda m, optimizer: optimizer.state.clear(),
        lambda m, optimizer: optimizer.state[m.up.weight]["exp_avg"].zero_(),
        lambda m, optimizer: optimizer.param_groups[0].update(lr=0.2, betas=(0.5, 0.6)),
    ],
)
def test_any_change_reaches_the_next_call(change):
    twins = Twins().train()
    twins.on_both(change)
    twins.train().check()


def test_parameters_that_are_assigned_reach_a_step_without_an_optimizer():
    model, other = Mlp(), Mlp()
    step = sw.compile(model, (X,), **PLAN)
    step(X)
    model.load_state_dict(other.state_dict(), assign=True)
    assert_close(step(X), other(X))


def test_an_optimizer_of_parameters_that_were_replaced_is_refused():
    twins = Twins().train()
    twins.model.load_state_dict(Mlp().state_dict(), assign=True)
    with pytest.raises(sw.Error, match="make a new optimizer"):
        twins.step(X)


def test_groups_and_momentum_may_change():
    twins = Twins(lambda m: torch.optim.SGD(m.down.parameters(), lr=0.1)).train()
    twins.on_both(lambda _, sgd: sgd.param_groups[0].update(momentum=0.9, dampening=0.5))
    twins.train()
    twins.on_both(lambda m, sgd: sgd.add_param_group({"params": m.up.parameters(), "lr": 0.3}))
    twins.train().check()


def test_the_users_own_update_learns():
    model = Mlp()
    reference = copy.deepcopy(model)
    step = sw.compile(model, (X,), grad=True, **PLAN)
    optimizer = torch.optim.RMSprop(model.parameters())
    theirs = torch.optim.RMSprop(reference.parameters())
    for _ in range(3):
        loss, gradients = step(X)
        assert_close(loss, eager_step(reference, theirs))
        for name, parameter in model.named_parameters():
            parameter.grad = gradients[name]
        optimizer.step()


class Adapted(nn.Module):
    """As peft's layers do it, a switch both changes the function and freezes the adapter."""

    def __init__(self):
        super().__init__()
        self.base, self.adapter, self.is_on = nn.Linear(6, 2), nn.Linear(6, 2), True

    def switch(self, is_on):
        self.is_on = is_on
        self.adapter.requires_grad_(is_on)

    def forward(self, x):
        return (self.base(x) + self.adapter(x) if self.is_on else self.base(x)).square().mean()


def test_an_adapter_can_be_switched_off_and_on():
    twins = Twins(model=Adapted(), plan={}).train()
    evaluate = sw.compile(twins.model, (X,))
    for is_on in (False, True, False, True):
        twins.on_both(lambda m, _, is_on=is_on: m.switch(is_on))
        assert_close(evaluate(X), twins.reference(X))
        twins.train(1)
    twins.check()


@pytest.mark.parametrize("plan", [PLAN, OTHER_PLAN, {}], ids=["same", "other", "none"])
@pytest.mark.parametrize("first", ["training", "evaluation"])
def test_steps_of_one_module_share_its_state(plan, first):
    model = Mlp()
    if first == "evaluation":
        (evaluate := sw.compile(model, (X,), **plan))(X)
    twins = Twins(model=model).train()
    if first == "training":
        evaluate = sw.compile(model, (X,), **plan)
    for _ in range(2):
        assert_close(evaluate(X), twins.reference(X))
        twins.train()


@pytest.mark.parametrize("through_state", [False, True])
def test_one_optimizer_has_one_state_and_a_new_one_starts_afresh(through_state):
    model = Mlp()
    plan = {"state": sw.compile(model, (X,), **PLAN)} if through_state else OTHER_PLAN
    twins = Twins(model=model, plan=plan if through_state else PLAN)
    second = sw.compile(model, (X,), optimizer=twins.optimizer, **plan)
    twins.train().train(step=second).train().check()
    twins.optimizer, twins.theirs = adamw(model), adamw(twins.reference)
    twins.train(step=sw.compile(model, (X,), optimizer=twins.optimizer, **plan)).check()


@pytest.mark.parametrize("end", ["close", "drop"])
def test_the_state_outlives_its_step(end):
    twins = Twins().train()
    if end == "close":
        twins.step.close()
    del twins.step
    gc.collect()
    twins.train(step=sw.compile(twins.model, (X,), optimizer=twins.optimizer)).check()


def test_a_loop_copies_nothing_and_the_module_holds_no_memory(monkeypatch, tmp_path):
    tiny_gpt2().save_pretrained(tmp_path)
    model, batch = transformers.GPT2LMHeadModel.from_pretrained(tmp_path), token_batch()
    model.transformer.wpe.requires_grad_(False)
    optimizer, plan = adamw(model), gpt2_plan({"data": 2}, fsdp="data")
    step = sw.compile(model, (), batch, optimizer=optimizer, **plan)
    evaluate = sw.compile(model, (), batch, state=step)
    for _ in range(2):
        step(**batch), evaluate(**batch)
        # Looking at it is no reason to go on copying.
        assert len(model.state_dict()) > 0
    step(**batch), evaluate(**batch)

    copies = count_calls(monkeypatch, DeviceTensor, "read", "write")
    digests, traces = count_calls(monkeypatch, memory, "digest"), count_traces(monkeypatch)
    for _ in range(3):
        optimizer.zero_grad()
        step(**batch), evaluate(**batch)
        assert sum(x.numel() for x in model.parameters() if x.requires_grad) > 0
    assert not (copies or digests or traces)
    state = itertools.chain.from_iterable(x.values() for x in optimizer.state.values())
    assert all(map(hollow.is_hollow, (*model.parameters(), *state)))


def test_compiling_for_a_report_changes_nothing(tmp_path):
    model = Mlp(dropout=0.5)
    optimizer, before = adamw(model), copy.deepcopy(model)
    addresses, generator = [x.data_ptr() for x in model.parameters()], torch.get_rng_state()
    step = sw.compile(model, (X,), optimizer=optimizer, **PLAN)
    step.report(), step.layout("up.weight"), step.save(tmp_path / "bundle")
    assert {type(x) for x in model.parameters()} == {nn.Parameter}
    assert [x.data_ptr() for x in model.parameters()] == addresses
    assert not optimizer.state
    assert torch.equal(torch.get_rng_state(), generator)
    safetensors.torch.save_file(Mlp().state_dict(), tmp_path / "other")
    sw.compile(model, (X,), weights=tmp_path / "other").report()
    assert_close(sw.compile(model.eval(), (X,))(X), before.eval()(X))


def test_reading_a_narrow_module_does_not_round_its_master_weights():
    def run(looks):
        model = Function(lambda m: m.w.float().sum(), w=torch.ones(1, dtype=torch.bfloat16))
        optimizer = torch.optim.SGD(model.parameters(), lr=2**-10)
        step = sw.compile(model, optimizer=optimizer, precision={"compute": "bf16"})
        for _ in range(16):
            step()
            assert not looks or model.w.dtype == model.w.clone().dtype
        return model.w.item()

    assert run(looks=True) == run(looks=False) == 1 - 2**-6


def test_a_step_keeps_its_mode_but_one_without_gradients_follows_eval():
    model = Mlp(dropout=0.5)
    trains, predicts = sw.compile(model, (X,), grad=True), sw.compile(model, (X,))
    evaluates = sw.compile(model.eval(), (X,))
    expected = model(X).detach()
    model.shift = torch.zeros(2)  # They are all traced again.
    assert_close(predicts(X), expected)
    assert trains(X)[0] != expected
    assert not model.training
    model.train()
    assert predicts(X) != expected
    assert_close(evaluates(X), expected)


def test_masks_follow_pytorchs_seed():
    model = Mlp(dropout=0.5)

    def losses(torch_seed, **options):
        torch.manual_seed(torch_seed)
        step = sw.compile(model, (X,), **options)
        return [step(X).item() for _ in range(2)]

    assert losses(1) == losses(1, mesh={"idle": 2}, auto=False) == losses(2, seed=1)
    assert len({*losses(1), *losses(2), *losses(2**64 - 1)}) == 6

    step = sw.compile(model, (X,))
    drawn = [(torch.manual_seed(seed), step(X).item(), step(X).item())[1:] for seed in (1, 1, 2)]
    assert list(map(list, drawn)) == [losses(1), losses(1), losses(2)]


def test_each_of_two_steps_has_the_seed_that_it_was_compiled_under():
    model, steps = Mlp(dropout=0.5), []
    for seed in (1, 2):
        torch.manual_seed(seed)
        steps.append(sw.compile(model, (X,)))
    assert [step(X) for step in steps] == [sw.compile(model, (X,), seed=i)(X) for i in (1, 2)]


def test_keys_that_a_wrapper_renames_are_kept(tmp_path):
    model = Mlp()
    model.up = checkpoint_wrapper(model.up)
    step = sw.compile(model, (X,), optimizer=adamw(model), **PLAN)
    step(X)
    assert list(step.state_dict()) == list(Mlp().state_dict())
    assert_close(step.state_dict(), dict(model.state_dict()), 0)
    step.save_weights(tmp_path / "weights")
    assert_close(sw.compile(Mlp(), (X,), weights=tmp_path / "weights")(X), model(X))


def test_a_module_from_the_meta_device_becomes_the_trained_one(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    ids = torch.randint(50, (2, 6))
    step = sw.compile(model, (ids,), {"labels": ids}, optimizer=adamw(model), weights=tmp_path)
    evaluate = sw.compile(model, (ids,), {"labels": ids})
    start = evaluate(ids, labels=ids).loss
    assert_close(step(ids, labels=ids), start)
    trained = model(ids, labels=ids).loss.detach()
    assert trained < start
    assert_close(step(ids, labels=ids), trained)


def test_a_weights_file_that_was_replaced_is_refused(tmp_path):
    for name in ("weights", "other"):
        safetensors.torch.save_file(Mlp().state_dict(), tmp_path / name)
    step = sw.compile(Mlp(), (X,), weights=tmp_path / "weights")
    os.replace(tmp_path / "other", tmp_path / "weights")
    with pytest.raises(sw.Error, match="has changed since; compile again"):
        step(X)


def test_an_edit_after_compiling_prevails_over_the_weights_file(tmp_path):
    model, stored = Mlp(), Mlp()
    safetensors.torch.save_file(stored.state_dict(), tmp_path / "weights")
    step = sw.compile(model, (X,), weights=tmp_path / "weights", **PLAN)
    model.up.bias.data.fill_(1), stored.up.bias.data.fill_(1)
    assert_close(step(X), stored(X))
    assert_close(flat(model), flat(stored))


def test_state_of_another_module_is_read_and_not_trained():
    twins, other = Twins().train(), Mlp()
    assert_close(sw.compile(other, (X,), state=twins.step)(X), twins.reference(X))
    with pytest.raises(sw.Error, match="state= is a step of another module"):
        sw.compile(other, (X,), optimizer=adamw(other), state=twins.step)


def test_a_real_module_shows_its_weights_file_from_the_start(tmp_path):
    model, stored = Mlp(), Mlp()
    safetensors.torch.save_file(stored.state_dict(), tmp_path / "weights")
    step = sw.compile(model, (X,), weights=tmp_path / "weights", **PLAN)
    with torch.no_grad():
        model.down.bias.fill_(1), stored.down.bias.fill_(1)
        model.up.weight.mul_(0.5), stored.up.weight.mul_(0.5)
    assert_close(model(X), stored(X))
    assert_close(step(X), stored(X))


def test_torch_compile_beside_a_step():
    twins = Twins().train()
    compiled = torch.compile(twins.model, backend="eager")
    for _ in range(2):
        assert_close(compiled(X), twins.reference(X))
        twins.train()


def test_taking_pytorchs_generator_back_repeats_the_masks():
    step = sw.compile(Mlp(dropout=0.5), (X,))
    step(X)

    def seeded():
        torch.manual_seed(5)
        return step(X + 0 * torch.randn(6)).item()

    assert seeded() == seeded()
    state = torch.get_rng_state()
    losses = [step(X).item() for _ in range(3)]
    torch.set_rng_state(state)
    assert [step(X).item() for _ in range(3)] == losses
    assert len(set(losses)) == 3


def test_an_input_that_would_need_a_gradient_is_refused():
    twins, before = Twins(), nn.Linear(6, 6)
    with pytest.raises(sw.Error, match=r"the input 'x' is, or is computed from, .*detach\(\)"):
        twins.step(before(X))


def test_an_option_that_the_built_in_update_lacks_may_be_set_later():
    twins = Twins().train(1)
    for optimizer in (twins.optimizer, twins.theirs):
        optimizer.param_groups[0].update(decoupled_weight_decay=False)
    twins.train().check()


def wrap_step(optimizer):
    step = optimizer.step
    optimizer.step = lambda: step()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (wrap_step, r"test_one_truth\.py:\d+: this replaces the optimizer's step"),
        (lambda x: (own := x.param_groups[0]["params"]).append(own[0]), "'up.weight' twice"),
    ],
)
def test_an_optimizer_that_would_do_something_else_is_refused(change, message):
    twins = Twins().train(1)
    change(twins.optimizer)
    with pytest.raises(sw.Error, match=message):
        twins.step(X)
