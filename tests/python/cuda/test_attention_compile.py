"""What attention costs, by the real NVRTC and by the report. It needs no GPU."""

import json

import pytest
import torch
import torch.nn.functional as F
import transformers
from cuda_support import assert_compiled_without_spills, compile_bundle
from support import Function

import shardwright as sw

OPTIONS = {
    "causal": lambda m, seen: {"is_causal": True},
    "dropout and padding": lambda m, seen: {"attn_mask": seen, "dropout_p": 0.1},
    "dropout and a bias": lambda m, seen: {"attn_mask": m.bias, "dropout_p": 0.1},
}


@pytest.mark.parametrize(
    ("width", "options", "architectures"),
    [
        (64, "dropout and a bias", "sm_80,sm_90,sm_100"),
        (128, "causal", "sm_80,sm_90,sm_100"),
        (256, "dropout and padding", "sm_80,sm_90,sm_100"),
        (64, "dropout and a bias", "sm_90a"),
        (128, "dropout and padding", "sm_90a"),
    ],
)
def test_attention_is_three_kernels_without_spills(tmp_path, width, options, architectures):
    def meta(*shape, dtype=torch.bfloat16):
        return torch.empty(shape, dtype=dtype, device="meta")

    def forward(m, seen):
        keywords = OPTIONS[options](m, seen)
        return F.scaled_dot_product_attention(m.q, m.k, m.v, enable_gqa=True, **keywords).sum()

    q, k, v = (meta(4, heads, 1001, width) for heads in (8, 2, 2))
    model = Function(forward, q=q, k=k, v=v, bias=meta(8, 1001, 1001))
    sw.export(model, (meta(4, 1, 1, 1001, dtype=torch.bool),), tmp_path / "model.mlir")
    flag = f"--architectures={architectures}"
    bundle = compile_bundle(tmp_path / "model.mlir", tmp_path, {"grad": True}, flag)
    assert_compiled_without_spills(bundle, architectures.split(","))
    program = json.loads((bundle / "manifest.json").read_text())["program"]
    assert sum("attention" in kernel["symbol"] for kernel in program["kernels"]) == 3
    assert not any(step["do"] == "matmul" for step in program["schedule"])


@pytest.mark.parametrize(("packed", "architecture"), [(False, "sm_90a"), (True, "sm_80")])
def test_a_ring_overlaps_its_shifts_and_has_no_spills(tmp_path, packed, architecture):
    def forward(m, documents):
        places = torch.arange(4096)
        mask = places[:, None] >= places
        if packed:
            mask = mask & (documents[:, None] == documents)
        output = F.scaled_dot_product_attention(m.q, m.k, m.v, mask, enable_gqa=True)
        return output.sum()

    with torch.device("meta"):
        q, k, v = (torch.empty(1, heads, 4096, 128, dtype=torch.bfloat16) for heads in (4, 1, 1))
        documents = torch.empty(4096, dtype=torch.int64)
    sw.export(Function(forward, q=q, k=k, v=v), (documents,), tmp_path / "model.mlir")
    split = {"mesh": {"s": 4}, "shard": {name: [None, None, "s", None] for name in "qkv"}}
    flag = f"--architectures={architecture}"
    bundle = compile_bundle(tmp_path / "model.mlir", tmp_path, {"grad": True, **split}, flag)
    assert_compiled_without_spills(bundle, [architecture])
    program = json.loads((bundle / "manifest.json").read_text())["program"]
    loops = [step["body"] for step in program["schedule"] if step["do"] == "loop"]
    assert len(loops) == 2
    for body in loops:
        symbols = [program["kernels"][x["kernel"]]["symbol"] if "kernel" in x else "" for x in body]
        work = [at for at, symbol in enumerate(symbols) if "attention" in symbol]
        starts, waits = (
            [at for at, x in enumerate(body) if x["do"] == kind] for kind in ("collective", "wait")
        )
        assert len(starts) == len(waits) > 0
        assert max(starts) < min(work) and max(work) < min(waits)


def llama_8b_report(batch, length, target, **keys):
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    config = transformers.MistralConfig(num_hidden_layers=2, **sizes, **heads, **keys)
    with torch.device("meta"):
        model = transformers.MistralForCausalLM(config).train()
        ids = torch.zeros(batch, length, dtype=torch.int64)
    inputs = {"input_ids": ids, "labels": ids, "use_cache": False}
    return sw.compile(model, (), inputs, grad=True, precision="bf16", target=target).report()


@pytest.mark.parametrize("window", [None, 1024])
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_memory_grows_with_the_tokens_and_not_with_their_square(target, window):
    short, long = (
        llama_8b_report(*shape, target, sliding_window=window)["temporary_bytes_per_device"]
        for shape in [(16, 4096), (1, 65536)]
    )
    assert long <= 1.2 * short
    assert max(short, long) <= 27.6e9
