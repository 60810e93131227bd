"""What the real NVRTC makes of full-size GPT-2. It needs no GPU."""

import json
import os
import re
import shutil
import subprocess
import time

import pytest
import torch
import torch.nn.functional as F
import transformers
from cuda_support import assert_compiled_without_spills, compile_bundle, run, simulated
from support import FORWARD_PLANS, Function, gpt2_plan

import shardwright as sw


def export_gpt2(path, shape, training):
    """Layers share their kernels, so two stand for all twelve."""
    with torch.device("meta"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2)).train(training)
        names = ("input_ids", "labels") if training else ("input_ids",)
        inputs = {name: torch.zeros(shape, dtype=torch.int64) for name in names}
    sw.export(model, (), path, inputs | {"use_cache": False})
    return path


@pytest.fixture(scope="module")
def forward(tmp_path_factory):
    return export_gpt2(tmp_path_factory.mktemp("gpt2") / "forward.mlir", (13, 128), training=False)


@pytest.fixture(scope="module")
def with_loss(tmp_path_factory):
    return export_gpt2(tmp_path_factory.mktemp("gpt2") / "loss.mlir", (8, 512), training=True)


@pytest.mark.parametrize("plan", FORWARD_PLANS)
def test_the_forward_pass_compiles_without_spills(forward, tmp_path, plan):
    assert_compiled_without_spills(compile_bundle(forward, tmp_path, FORWARD_PLANS[plan]))


@pytest.mark.parametrize(
    "plan",
    [{}, gpt2_plan({"data": 2, "model": 2}, fsdp="data", precision={"compute": "bf16"})],
    ids=["f32 on one device", "bf16 on data=2 x model=2 with FSDP"],
)
def test_a_training_step_compiles_without_spills(with_loss, tmp_path, plan):
    plan = plan | {"optimizer": {"kind": "adamw"}, "clip_norm": 1.0}
    assert_compiled_without_spills(compile_bundle(with_loss, tmp_path, plan))


@pytest.fixture(scope="module")
def whole_gpt2(tmp_path_factory):
    with torch.device("meta"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).train()
        inputs = {name: torch.zeros(8, 1024, dtype=torch.int64) for name in ("input_ids", "labels")}
    path = tmp_path_factory.mktemp("gpt2") / "step.mlir"
    sw.export(model, (), path, inputs | {"use_cache": False})
    return path


def walk(steps):
    for step in steps:
        yield step
        yield from walk(step.get("body", []))


def assert_aligned(product):
    """As cuBLAS's manual asks for tensor cores: each row's length, stride and address."""
    widths = {"bf16": 2, "f32": 4}
    for name, rows, columns in ("amk", "bkn", "cmn"):
        width = widths[product["result_type" if name == "c" else "operand_type"]]
        strides, buffer = product[f"{name}_strides"], product[name]
        length = product[columns if strides["column"] == 1 else rows]
        sizes = [length * width, max(strides["row"], strides["column"]) * width]
        sizes += [buffer.get("offset", 0), *(term["bytes"] for term in buffer.get("terms", []))]
        assert all(size % 16 == 0 for size in sizes), product


@pytest.mark.parametrize("precision", ["bf16", {"compute": "bf16"}], ids=["bf16", "master weights"])
def test_the_step_of_gpt2_has_few_launches_and_aligned_products(whole_gpt2, tmp_path, precision):
    plan = {"optimizer": {"kind": "adamw"}, "precision": precision}
    bundle = compile_bundle(whole_gpt2, tmp_path, plan)
    assert_compiled_without_spills(bundle)
    assert json.loads((bundle / "report.json").read_text())["launches_per_step"] <= 600

    steps = list(walk(json.loads((bundle / "manifest.json").read_text())["program"]["schedule"]))
    products = [step for step in steps if step["do"] == "matmul"]
    assert len(products) == 12 * 12 + 3
    for product in products:
        assert_aligned(product)
        assert "batch" not in product
    assert sum("gelu_input" in product for product in products) == 12

    (loop,) = (step for step in steps if step["do"] == "loop")
    assert loop["end"] == 4
    assert [step["m"] for step in loop["body"] if step.get("accumulate")] == [50264]
    for step in steps:
        assert 8 * (len(step.get("buffers", [])) + len(step.get("scalars", []))) <= 4096


def kernels_of(function, inputs, folder):
    """The source and the PTX of a function's kernels."""
    sw.export(Function(lambda _, *xs: function(*xs)), inputs, folder / "model.mlir")
    bundle = compile_bundle(folder / "model.mlir", folder, {}, "--architectures=sm_90")
    ptx = (bundle / "kernels/0.compute_90.ptx").read_text()
    return (bundle / "kernels/0.cu").read_text(), ptx.split(".entry ")[1:]


def meta(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def test_a_product_that_two_passes_compute_is_rounded_in_both(tmp_path):
    _, (kernel,) = kernels_of(
        lambda x: (x.float() * 0.3).softmax(-1), (meta(256, 50257),), tmp_path
    )
    # ptxas may make an FMA of a product that names no rounding mode.
    uses = re.findall(r"mov\.f32\s+(%\w+), 0f3E99999A;\s+(\S+).*\1;", kernel)
    assert {instruction for _, instruction in uses} == {"mul.rn.f32"}


def test_bias_dropout_residual_and_layer_norm_are_one_pass_over_memory(tmp_path):
    def function(x, residual, bias, scale, shift):
        return F.layer_norm(residual + F.dropout(x + bias, 0.1), [1024], scale, shift)

    inputs = (meta(4096, 1024), meta(4096, 1024), meta(1024), meta(1024), meta(1024))
    source, kernels = kernels_of(function, inputs, tmp_path)
    # The others only advance the generator.
    (kernel,) = (each for each in kernels if ".v4." in each)
    assert "128 threads to a row, in packets of 8" in source
    assert len(re.findall(r"ld\.global(\.nc)?\.v4", kernel)) == len(inputs)
    assert re.findall(r"st\.global\.(\w+)", kernel) == ["v4"]
    assert "shfl.sync.bfly" in kernel
    # Philox has ten rounds and gives four numbers, so eight elements need it twice.
    wide_products = re.findall(r"mul\.(?!lo\.s32).*(?:3528531795|-766435501)", kernel)
    assert 10 < len(wide_products) <= 20


def test_rows_of_odd_length_still_move_16_bytes_at_a_time(tmp_path):
    _, (kernel,) = kernels_of(lambda x: x.softmax(-1), (meta(512, 50257),), tmp_path)
    assert re.search(r"ld\.global(\.nc)?\.v4", kernel) and "st.global.v4" in kernel


def test_a_transpose_goes_through_shared_memory(tmp_path):
    _, (kernel,) = kernels_of(lambda x: x.T.contiguous(), (meta(512, 768),), tmp_path)
    assert "st.shared" in kernel and "ld.shared" in kernel and "st.global.v4" in kernel


def test_indices_are_64_bit_only_where_they_must_be(tmp_path):
    for rows, counter in ((2**10, "i32"), (2**20, "i64")):
        source, _ = kernels_of(lambda x: x + 1, (meta(rows, 2**12),), tmp_path)
        assert f"const {counter} i0" in source


def test_names_from_the_model_stay_out_of_the_source(tmp_path):
    name = "w*/ #error\n"
    model = Function(lambda m, ids: F.embedding(ids, getattr(m, name)), **{name: torch.ones(4, 4)})
    sw.export(model, (torch.zeros(3, dtype=torch.int64),), tmp_path / "model.mlir")
    bundle = compile_bundle(tmp_path / "model.mlir", tmp_path, {}, "--architectures=sm_80")
    assert "#error" in (bundle / "manifest.json").read_text()
    assert "#error" not in (bundle / "kernels/0.cu").read_text()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_each_file_compiles_alone_under_nvcc(with_loss, tmp_path, monkeypatch):
    bundle = compile_bundle(
        with_loss, tmp_path, {"grad": True, "precision": "bf16"}, "--architectures=sm_80"
    )
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # nvcc crashes under ASan.
    for source in bundle.glob("kernels/*.cu"):
        run("nvcc", "-arch=sm_80", "-cubin", source, "-o", tmp_path / "out.cubin")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one core")
def test_architectures_compile_on_several_threads(tmp_path):
    sw.export(Function(lambda _, x: x.softmax(-1)), (meta(8, 999),), tmp_path / "model.mlir")
    (tmp_path / "plan.json").write_text("{}")
    command = ["spmd-compile", "model.mlir", "--plan=plan.json", "--target=cuda", "-o", "bundle"]
    threads = set()
    with subprocess.Popen(command, cwd=tmp_path) as compiler:
        while compiler.poll() is None:
            threads.update(os.listdir(f"/proc/{compiler.pid}/task"))
            time.sleep(0.005)
    assert compiler.returncode == 0
    assert len(threads - {str(compiler.pid)}) >= 2


class TestRefusals:
    @pytest.fixture
    def model(self, tmp_path):
        sw.export(Function(lambda _, x: x + 1), (torch.ones(4),), tmp_path / "model.mlir")
        return tmp_path / "model.mlir"

    @staticmethod
    def refusal(*command, env=None):
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1
        return done.stderr

    @pytest.mark.parametrize("architecture", ["sm_70", "hopper", "sm_999"])
    def test_an_unsupported_architecture(self, model, tmp_path, architecture):
        flags = ["--target=cuda", f"--architectures={architecture}", "-o", tmp_path / "bundle"]
        assert architecture in self.refusal("spmd-compile", model, *flags)
        assert not (tmp_path / "bundle").exists()

    def test_a_machine_without_a_gpu(self, model, tmp_path):
        bundle = compile_bundle(model, tmp_path, {})
        hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        assert "no GPU is available" in self.refusal("spmd-run", bundle, "--describe", env=hidden)

    @pytest.mark.parametrize(
        ("machine", "flags", "message"),
        [
            ({"VERSION": "12040"}, [], "CUDA 12.4, but CUDA 13.0 or later is needed. Install"),
            ({"DEVICES": "0"}, [], "no GPU is available"),
            ({"DEVICES": "1"}, [], "2 ranks need 2 GPUs on this machine, which has 1"),
            ({"DEVICES": "2"}, ["--devices", "0,2"], "GPU 2, but those visible are 0 to 1"),
            ({"DEVICES": "2"}, ["--devices", "0"], "1 GPUs for 2 ranks"),
            (
                {"CAPABILITY": "86"},
                [],
                "is sm_86, but the bundle was compiled for sm_90, compute_90",
            ),
        ],
    )
    def test_a_machine_that_does_not_suit(self, model, tmp_path, machine, flags, message):
        env = simulated(**{f"SIMULATED_CUDA_{key}": value for key, value in machine.items()})
        bundle = compile_bundle(
            model, tmp_path, {"mesh": {"x": 2}, "auto": False}, "--architectures=sm_90", env=env
        )
        assert message in self.refusal("spmd-run", bundle, "--describe", *flags, env=env)
