"""The kernel for attention to a cache, under NVIDIA's own compiler."""

import pytest
from cuda_support import assert_compiled_without_spills, compile_bundle

MODEL = """
!q = tensor<2x8x{queries}x{width}x{element}>
!cache = tensor<2x2x4096x{width}x{element}>
!mask = tensor<2x1x{queries}x4096xi1>
func.func @main(%q: !q, %k: !cache, %v: !cache, %length: tensor<i64>, %mask: !mask) -> !q {{
  %y = nn.cache_attention %q, %k, %v, %length mask %mask {{scale = 0.1}}
      : (!q, !cache, !cache, tensor<i64>, !mask) -> !q
  return %y : !q
}}
"""


@pytest.mark.parametrize(("queries", "width", "element"), [(1, 64, "f32"), (256, 128, "bf16")])
def test_it_keeps_its_rows_in_registers(queries, width, element, tmp_path):
    model = tmp_path / "model.mlir"
    model.write_text(MODEL.format(queries=queries, width=width, element=element))
    bundle = compile_bundle(model, tmp_path, {})
    assert "cache_attention::run" in (bundle / "kernels/1.cu").read_text()
    assert_compiled_without_spills(bundle)
