"""What the host waits for, and tensors that stay on the GPU. test_cuda.py runs these."""

import copy

import pytest
import torch
import torch.nn.functional as F
from gpu_tensors import caller_on
from support import Function, assert_close

import shardwright as sw

IDS = torch.tensor([3, 0, 2, 3])
WAITS = ("cuStreamQuery", "cuEventQuery", "the host waits for a copy")


def training(**options):
    """A step with a check, its optimizer, and a function that takes that step in PyTorch."""
    torch.manual_seed(0)
    model = Function(
        lambda m, ids: (F.embedding(ids, m.table) @ m.w).square().mean(),
        table=torch.randn(4, 8),
        w=torch.randn(8, 8),
    )
    twin = copy.deepcopy(model)
    ours, theirs = (torch.optim.SGD(m.parameters(), lr=0.1) for m in (model, twin))

    def reference():
        theirs.zero_grad()
        (loss := twin(IDS)).backward()
        theirs.step()
        return loss.detach()

    return sw.compile(model, (IDS,), optimizer=ours, target="cuda", **options), ours, reference


def test_the_host_waits_only_once_the_whole_step_is_queued(journal):
    step, optimizer, _ = training()
    for _ in range(2):
        step(IDS)
    journal()
    optimizer.param_groups[0]["lr"] = 0.05
    step(IDS)
    events = journal()
    assert events.count("cuMemcpyHtoDAsync") == 2  # The setting and the input.
    assert "the host waits for a copy" not in events
    order = [event for event in events if event in ("cuGraphLaunch", *WAITS)]
    assert order[0] == "cuGraphLaunch" and set(order[1:]) == {"cuStreamQuery"}
    assert set(events[events.index("cuStreamQuery") :]) == {"cuStreamQuery"}
    assert step.metrics["lr"] == pytest.approx(0.05)


def test_tensors_on_the_gpu_train_in_the_order_of_the_callers_stream():
    step, _, reference = training()
    assert_close(step(IDS), reference())
    names, scalar = list(step._runner.load().results), torch.zeros(())
    with caller_on(0) as caller:
        results = [(scalar, caller.empty_like(scalar)) for _ in names]
        for _ in range(3):
            with pytest.raises(sw.Error, match="out of range"):
                caller.run(step, [(IDS, caller.upload(IDS + 1))], results)
            caller.run(step, [(IDS, caller.upload(IDS))], results)
            assert_close(caller.download(results[names.index("loss")][1], scalar), reference())


def test_a_call_on_gpu_tensors_neither_copies_to_the_host_nor_waits(journal):
    x = torch.arange(6.0)
    step = sw.compile(Function(lambda _, x: x + 1), (x,), target="cuda")
    step(x)
    with caller_on(0) as caller:
        places = [caller.upload(x), caller.empty_like(x)]
        journal()
        for _ in range(3):
            caller.run(step, [(x, places[0])], [(x, places[1])])
            places.reverse()
        assert journal() == ["cuGraphLaunch"] * 3
        assert torch.equal(caller.download(places[0], x), x + 3)


@pytest.mark.multigpu
def test_gpu_tensors_are_refused_where_they_cannot_be_copied():
    x = torch.arange(6.0)
    model = Function(lambda _, x: x + 1)
    with caller_on(0) as caller:
        place = caller.upload(x)
        for options, given, message in [
            ({"runtime": {"devices": [1]}}, x, "it is on cuda:0, but the rank is on cuda:1"),
            ({"mesh": {"data": 2}, "auto": False}, x, "runs several ranks takes only host memory"),
            ({}, x.int(), "where it must be f32, not i32"),
            ({}, x[:5], r"must be f32\[6\], not f32\[5\]"),
        ]:
            step = sw.compile(model, (x,), target="cuda", **options)
            assert torch.equal(step(x), x + 1)
            with pytest.raises(sw.Error, match=message):
                caller.run(step, [(given, place)], [torch.empty(6)])


@pytest.mark.multigpu
@pytest.mark.parametrize("runtime", [{}, {"graphs": True}], ids=str)
def test_a_process_with_several_gpus_uses_graphs_only_if_asked(journal, runtime):
    step, _, reference = training(mesh={"data": 2}, shard={"inputs*": ["data"]}, runtime=runtime)
    for _ in range(3):
        assert_close(step(IDS), reference())
    assert bool(journal("cuGraphLaunch")) == bool(runtime)


def test_an_input_beyond_the_page_locked_memory_arrives_whole():
    x = torch.randint(128, (9 << 20,), dtype=torch.int8)
    step = sw.compile(Function(lambda _, x: x[5 :: 1 << 12]), (x,), target="cuda")
    assert torch.equal(step(x), x[5 :: 1 << 12])


def test_kernels_are_compiled_for_the_gpu_at_hand(journal, tmp_path, monkeypatch):
    monkeypatch.setenv("SIMULATED_CUDA_CAPABILITY", "120")
    sw.compile(Function(lambda _, x: x + 1), (IDS,), target="cuda").save(tmp_path / "bundle")
    assert [path.name for path in tmp_path.glob("bundle/kernels/*.cubin")] == ["0.sm_120.cubin"]
