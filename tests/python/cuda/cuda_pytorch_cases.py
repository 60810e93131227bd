"""Modules and batches that are PyTorch's own CUDA tensors, which no simulator can stand in for."""

import copy

import pytest
import torch
import transformers
from support import assert_close, pytorch_gradients, tiny_gpt2, token_batch
from torch import nn

import shardwright as sw

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

# Adam's default epsilon would blow up the rounding errors of gradients that are truly zero.
OPTIMIZERS = {
    "AdamW": lambda model: torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-3),
    "fused AdamW": lambda model: torch.optim.AdamW(model.parameters(), 1e-2, eps=1e-3, fused=True),
    "RMSprop": lambda model: torch.optim.RMSprop(model.parameters(), lr=1e-3, eps=1e-3),
}


def on_gpu(batch):
    return {name: x.cuda() for name, x in batch.items()}


def train_in_pytorch(model, optimizer, batch):
    optimizer.zero_grad()
    (loss := model(**batch).loss).backward()
    optimizer.step()
    return loss.detach()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_module_on_the_gpu_takes_turns_with_pytorch(name):
    model, twin = tiny_gpt2().cuda(), tiny_gpt2().cuda()
    ours, theirs = OPTIMIZERS[name](model), OPTIMIZERS[name](twin)
    step = sw.compile(model, (), on_gpu(token_batch()), optimizer=ours, target="cuda")
    for number in range(5):
        batch = on_gpu(token_batch(number))
        loss = train_in_pytorch(model, ours, batch) if number == 2 else step(**batch)
        assert_close(loss, train_in_pytorch(twin, theirs, batch))
    assert_close(model.state_dict(), twin.state_dict())


def test_a_checkpoint_resumes_on_the_gpu(tmp_path):
    def start():
        model = tiny_gpt2(dropout=0.1).cuda()
        optimizer = OPTIMIZERS["AdamW"](model)
        return model, sw.compile(model, (), batch, optimizer=optimizer, target="cuda", seed=1)

    batch = on_gpu(token_batch())
    (model, step), (resumed_model, resumed) = start(), start()
    step(**batch)
    step.save_checkpoint(tmp_path / "saved")
    resumed.load_checkpoint(tmp_path / "saved")
    assert torch.equal(step(**batch), resumed(**batch))
    assert_close(resumed_model.state_dict(), model.state_dict(), tolerance=0)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_gradients_come_back_on_the_gpu_at_any_length(target):
    model = tiny_gpt2().cuda()
    step = sw.compile(model, (), on_gpu(token_batch()), grad=True, target=target)
    for length in (11, 7, 9):
        batch = on_gpu(token_batch(length=length))
        for actual, expected in zip(step(**batch), pytorch_gradients(model, **batch), strict=True):
            assert_close(actual, expected)


def test_a_step_waits_for_the_callers_stream():
    model = nn.Linear(64, 64)
    x = torch.zeros(8, 64, device="cuda")
    step = sw.compile(model, (x.cpu(),), target="cuda")
    step(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        results = []
        for value in range(4):
            torch.cuda._sleep(50_000_000)
            results.append(step(x.fill_(value)) + 1)
        actual = torch.stack(results).cpu()
    assert_close(actual, model(torch.arange(4.0).view(4, 1, 1).expand(4, 8, 64)).detach() + 1)


@pytest.mark.parametrize("way", ["compile", "parallelize"])
def test_autocast_is_as_close_to_f32_as_pytorchs(way):
    model, batch = tiny_gpt2().cuda(), on_gpu(token_batch())

    def error(gradients):
        return torch.cat([(gradients[key] - x).flatten() for key, x in exact.items()]).norm()

    _, exact = pytorch_gradients(model, **batch)
    with torch.autocast("cuda", torch.bfloat16):
        _, theirs = pytorch_gradients(model, **batch)
        if way == "compile":
            _, ours = sw.compile(model, (), batch, grad=True, target="cuda")(**batch)
        else:
            _, ours = pytorch_gradients(sw.parallelize(model), **batch)
    assert error(theirs) / 10 < error(ours) < 1.5 * error(theirs)


@pytest.mark.parametrize(
    "plan",
    [{}, {"mesh": {"data": 2}, "shard": {"input_ids": ["data", None]}, "fsdp": "data"}],
    ids=["whole", "sharded"],
)
def test_a_parallelized_module_trains_in_the_users_loop(plan):
    plain = tiny_gpt2().cuda()
    devices = [0] * plan.get("mesh", {}).get("data", 1)
    parallel = sw.parallelize(copy.deepcopy(plain), runtime={"devices": devices}, **plan)
    losses = []
    for model in (parallel, plain):
        optimizer = OPTIMIZERS["AdamW"](model)
        batches = [on_gpu(token_batch(length, length)) for length in (11, 7, 9, 11)]
        losses.append(torch.stack([train_in_pytorch(model, optimizer, x) for x in batches]))
    assert_close(*losses)
    assert_close(parallel.state_dict(), plain.state_dict())


def test_trainer_trains_on_the_gpu(tmp_path):
    pytest.importorskip("accelerate")
    rows = [{"input_ids": x, "labels": y} for x, y in zip(*token_batch().values(), strict=True)]
    losses = []
    for model in (sw.parallelize(tiny_gpt2().cuda()), tiny_gpt2()):
        options = {"logging_steps": 1, "save_strategy": "no", "report_to": "none"}
        arguments = transformers.TrainingArguments(
            str(tmp_path), max_steps=3, learning_rate=0.01, adam_epsilon=1e-3, **options
        )
        trainer = transformers.Trainer(model, arguments, train_dataset=rows)
        trainer.train()
        losses.append([entry["loss"] for entry in trainer.state.log_history[:3]])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
