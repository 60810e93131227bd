"""generate() on the CUDA back end, against PyTorch. test_cuda.py runs these."""

import hugging_face
import pytest
import torch
from cuda_support import fill_in, run
from generating import (
    assert_generates_alike,
    continue_greedily,
    decode,
    prompts,
    save_decoder,
    spell_prompts,
    tiny_llama,
    twins,
)
from support import Function

import shardwright as sw


def test_a_token_is_one_graph_replay(journal):
    models = twins(tiny_llama(), target="cuda", tf32=False)
    # The second run of a program is captured, and a later cache takes the first one's memory.
    for _ in range(2):
        assert_generates_alike(*models, prompts(2, 5), tokens=4, max_cache_len=12)
    journal()
    assert_generates_alike(*models, prompts(2, 7), tokens=5, max_cache_len=12)
    assert journal("cuGraphLaunch", "cuLaunchKernel") == ["cuGraphLaunch"] * 5


@pytest.mark.multigpu
def test_beams_move_between_gpus():
    plan = hugging_face.plan("llama", {"data": 2, "model": 2})
    models = twins(tiny_llama(), target="cuda", tf32=False, **plan)
    assert_generates_alike(*models, prompts(1, 1), tokens=5, num_beams=2, max_cache_len=8)


@pytest.mark.parametrize(
    ("queries", "width", "length", "element"), [(1, 16, 277, "bf16"), (7, 5, 299, "f32")]
)
def test_attention_to_a_cache(queries, width, length, element, tmp_path):
    """In several parts with packets, and in one part of several rounds without."""
    keys = {"QUERIES": queries, "WIDTH": width, "LENGTH": length, "f32": element}
    run("spmd-check", fill_in("cache.mlir", tmp_path, **keys), "--target=cuda")


def test_spmd_run_decodes(tmp_path):
    model, batch = tiny_llama(), prompts(2, 5)
    plan = {"target": "cuda", "tf32": False}
    command = save_decoder(model, tmp_path, plan, batch=2, capacity=8, candidates=4)
    tokens = decode(*command, *spell_prompts(batch), "--generate=4")
    assert tokens == continue_greedily(model, batch, 4)


def test_top_k_of_long_rows_and_the_cpus_draws():
    model = Function(lambda _, x: (*x.topk(5), torch.multinomial(x.exp(), 2)))
    x = torch.randn(2, 601, generator=torch.Generator().manual_seed(0))
    on_gpu, on_cpu = (sw.compile(model, (x,), seed=1, target=name)(x) for name in ("cuda", "cpu"))
    torch.testing.assert_close(on_gpu, (*x.topk(5), on_cpu[2]))


@pytest.mark.multigpu
def test_the_padding_of_a_scatter_writes_nothing(tmp_path):
    """Its indices may be equal, which the simulator would report as a race."""
    (tmp_path / "model.mlir").write_text("""
!x = tensor<3x5xf32>
!at = tensor<3x5xi64>
func.func @main(%x: !x {spmd.name = "x"}, %step: tensor<3x1xi64> {check.value = 1}) -> !x {
  %columns = nn.iota dim 1 : !at
  %at = nn.mul %columns, %step : (!at, tensor<3x1xi64>) -> !at
  %y = nn.scatter %x, %at, %x dim 1 : (!x, !at, !x) -> !x
  return %y : !x
}""")
    (tmp_path / "plan.yaml").write_text("{mesh: {data: 2}, shard: {x: [data, null]}}")
    run("spmd-check", tmp_path / "model.mlir", "--plan", tmp_path / "plan.yaml", "--target=cuda")
