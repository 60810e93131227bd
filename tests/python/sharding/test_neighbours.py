"""Slices, pads, rolls, scans and users' windows along a split dimension, against PyTorch."""

import sys

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from cuda_support import free_port, run
from custom_support import build_kernels
from neighbour_cases import EDGES, everything, make_model, split_columns
from support import (
    MPIRUN,
    Function,
    assert_close,
    assert_gradients_match,
    count_collectives,
    pytorch_gradients,
)

import shardwright as sw

ROWS = 3


def count_columns_sent(step):
    return step.report()["bytes_sent_per_device"] / (4 * ROWS)


@pytest.mark.parametrize("case", EDGES)
def test_only_edges_are_sent(case):
    function, columns = EDGES[case]
    x = torch.randn(ROWS, 256)
    step = sw.compile(Function(lambda m, x: function(x)), (x,), **split_columns(s=4))
    assert_close(step(x), function(x))
    assert count_columns_sent(step) == columns


@pytest.mark.parametrize("case", EDGES)
def test_gradients_send_only_edges(case):
    function, columns = EDGES[case]
    x = torch.randn(ROWS, 256)
    step = assert_gradients_match(make_model(function, x), (x,), **split_columns(s=4))
    # The loss is sent too, and a strided slice's gradient moves by the slice's start.
    assert count_columns_sent(step) <= 2 * max(columns, 1) + 1


@pytest.mark.parametrize(
    ("length", "mesh"), [(61, {"s": 4}), (26, {"s": 8}), (37, {"a": 2, "b": 3})]
)
def test_uneven_and_empty_shards(length, mesh):
    x = torch.randn(ROWS, length)
    assert_gradients_match(make_model(everything, x), (x,), **split_columns(**mesh))


def test_a_few_rows_of_a_table_do_not_split_it():
    x = torch.randn(ROWS, 16)
    model = Function(lambda m, x: x + m.table[3:19], table=torch.randn(64))
    step = sw.compile(model, (x,), **split_columns(s=4))
    assert_close(step(x), model(x))
    assert not count_collectives(step)


@pytest.mark.parametrize("transport", ["mpi", "tcp"])
def test_processes_exchange_edges(tmp_path, transport):
    x = torch.randn(ROWS, 29)
    model = Function(lambda m, x: everything(x))
    step = sw.compile(model, (x,), **split_columns(s=3))
    assert {"shift", "permute"} <= set(count_collectives(step))
    bundle, inputs, outputs = (tmp_path / name for name in ("bundle", "in", "out.safetensors"))
    step.save(bundle)
    safetensors.torch.save_file({"inputs.0": x}, inputs)
    launcher = [*MPIRUN, "-n", "3"]
    if transport == "tcp":
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
        launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--no-python"]
    run(*launcher, "spmd-run", bundle, "--inputs", inputs, "-o", outputs)
    (result,) = safetensors.torch.load_file(outputs).values()
    assert_close(result, model(x))


def convolve(
    x: torch.Tensor, w: torch.Tensor, stride: int, dilation: int, padding: int
) -> torch.Tensor:
    x = F.pad(x, (padding, padding))
    starts = x.shape[1] - dilation * (len(w) - 1)
    return sum(x[:, k * dilation :][:, :starts:stride] * w[k] for k in range(len(w)))


def pool(x: torch.Tensor) -> torch.Tensor:
    x = F.pad(x, (1, 1), value=-torch.inf)
    return torch.stack([x[:, :-2], x[:, 1:-1], x[:, 2:]], 2).amax(2)


def define(function):
    op = torch.library.custom_op(f"test::{function.__name__}", function, mutates_args=())
    op.register_fake(function)
    return op


convolution, pooling = define(convolve), define(pool)
CONVOLUTION = "x(r [stride * s + dilation * k - padding]), w(k) -> y(r s)"


def conv1d(x, w, stride, dilation, padding):
    return F.conv1d(x[:, None], w[None, None], None, stride, padding, dilation)[:, 0]


def make_convolution(op, *options):
    torch.manual_seed(0)
    return Function(
        lambda m, x: op(x * m.v, m.w, *options).sin().sum(), v=torch.randn(()), w=torch.randn(3)
    )


@pytest.mark.parametrize(
    ("length", "options", "columns"), [(64, (1, 1, 1), 2), (64, (2, 2, 2), 3), (29, (3, 2, 0), 9)]
)
def test_a_users_window_gets_its_halo(length, options, columns):
    sw.register_op(convolution, CONVOLUTION, convolve)
    x = torch.randn(ROWS, length)
    model = make_convolution(convolution, *options)
    forward = sw.compile(model, (x,), **split_columns(s=4))
    assert count_columns_sent(forward) <= columns + 1
    step = sw.compile(model, (x,), grad=True, **split_columns(s=4))
    expected = pytorch_gradients(make_convolution(conv1d, *options), x)
    assert_close(forward(x), expected[0])
    assert_close(step(x)[1], expected[1])


def test_a_window_with_a_fill():
    sw.register_op(pooling, "x(r [s + k - 1]) -> y(r s)  size k = 3; fill x = -inf", pool)
    x = -torch.rand(ROWS, 22)
    step = sw.compile(Function(lambda m, x: pooling(x)), (x,), **split_columns(s=4))
    assert_close(step(x), F.max_pool1d(x, 3, 1, 1))
    assert set(count_collectives(step)) == {"shift"}


def test_a_kernel_gets_what_its_windows_cover(tmp_path):
    def unlike_the_kernel(x, *args):
        return 2 * convolve(x, *args)

    kernels = {"cpu": (build_kernels(tmp_path), "convolveValid")}
    sw.register_op(convolution, CONVOLUTION, unlike_the_kernel, kernels=kernels)
    x = torch.randn(ROWS, 23)
    rows = {"mesh": {"r": 2}, "shard": {"inputs.0": ["r", None]}}
    for plan in ({}, rows, split_columns(s=4)):
        step = sw.compile(make_convolution(convolution, 2, 2, 3), (x,), **plan)
        assert_close(step(x), make_convolution(conv1d, 2, 2, 3)(x))


def test_edges_cross_the_two_calls_of_a_users_loop():
    x = torch.randn(ROWS, 61)
    model = make_model(everything, x)
    expected = pytorch_gradients(model, x)
    loss = sw.parallelize(model, **split_columns(s=4))(x)
    loss.backward()
    assert_close(loss.detach(), expected[0])
    assert_close(model.w.grad, expected[1]["w"])
