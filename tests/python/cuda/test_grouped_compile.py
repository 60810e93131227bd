"""The kernels for rows that the data counts, under NVIDIA's own compiler."""

import pytest
from cuda_support import assert_compiled_without_spills, compile_bundle, fill_in


@pytest.mark.parametrize(
    ("rows", "depth", "width", "element", "architecture"),
    [
        (4096, 2048, 1536, "bf16", "sm_90"),
        (4096, 2048, 1536, "f32", "sm_80"),
        (200, 333, 777, "f16", "sm_100"),
    ],
)
def test_products_keep_their_sums_in_registers(rows, depth, width, element, architecture, tmp_path):
    keys = {"ROWS": rows, "DEPTH": depth, "WIDTH": width, "SIZES": "0, 0, 0, 0", "f32": element}
    model = fill_in("grouped.mlir", tmp_path, GROUPS=4, **keys)
    bundle = compile_bundle(model, tmp_path, {}, f"--architectures={architecture}")
    assert sum("grouped::run" in file.read_text() for file in bundle.glob("kernels/*.cu")) == 4
    assert_compiled_without_spills(bundle, [architecture])


def test_blocks_past_the_count_leave(tmp_path):
    model = fill_in("leading_rows.mlir", tmp_path, ROWS=4096, WIDTH=768, TWICE=1536, COUNT=0)
    bundle = compile_bundle(model, tmp_path, {}, "--architectures=sm_90")
    assert "may stay unwritten" in (bundle / "kernels/0.cu").read_text()
    assert_compiled_without_spills(bundle, ["sm_90"])
