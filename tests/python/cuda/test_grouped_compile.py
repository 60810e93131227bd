"""The kernels for grouped products, under NVIDIA's own compiler."""

import pytest
from cuda_support import ROOT, assert_compiled_without_spills, compile_bundle


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_they_keep_their_sums_in_registers(element, tmp_path):
    text = (ROOT / "tests/passes/codegen/cpu/grouped.mlir").read_text()
    sizes = {"ROWS": "4096", "DEPTH": "2048", "WIDTH": "1536", "SIZES": "0", "f32": element}
    for old, new in sizes.items():
        text = text.replace(old, new)
    (tmp_path / "model.mlir").write_text(text.replace("dense<[0]>", "dense<0>"))
    bundle = compile_bundle(tmp_path / "model.mlir", tmp_path, {}, "--architectures=sm_90")
    assert sum("grouped::run" in file.read_text() for file in bundle.glob("kernels/*.cu")) == 4
    assert_compiled_without_spills(bundle, ["sm_90"])
