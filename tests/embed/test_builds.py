"""examples/embed builds with CMake, against MLIR 21 and 22, and as a Bazel workspace."""

import os
from pathlib import Path

import pytest

DEBIAN = Path("/usr/lib/llvm-22")


@pytest.fixture(scope="module")
def cmake(run, root, tmp_path_factory):
    def build(llvm, compiler, *options):
        folder = tmp_path_factory.mktemp("cmake")
        run(
            "cmake",
            *("-S", root / "examples/embed", "-B", folder, "-G", "Ninja"),
            f"-DMLIR_DIR={llvm}/lib/cmake/mlir",
            f"-DCMAKE_CXX_COMPILER={compiler}",
            *options,
        )
        run("cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0))))
        return folder

    return build


@pytest.fixture(scope="module")
def debian_build(cmake):
    return cmake(DEBIAN, "g++")


def assert_is_the_core_alone(run, program):
    assert "libMLIR" not in run("ldd", program)
    symbols = run("nm", "--demangle", program)
    assert "shardwright::spmd::" in symbols
    for absent in ("nn::", "exec::", "runtime::"):
        assert f"shardwright::{absent}" not in symbols
    assert "typeinfo for shardwright::" not in symbols


def test_cmake_with_debians_mlir_22(debian_build, run, toolchain, check_tiny_compiler):
    check_tiny_compiler(debian_build / "tiny-compile")
    assert_is_the_core_alone(run, debian_build / "tiny-compile")
    assert str(toolchain) not in (debian_build / "build.ninja").read_text()


@pytest.mark.parametrize("name", ["mlp.mlir", "mlp_in_a_loop.mlir"])
def test_plugin_in_debians_mlir_opt(debian_build, name, run, root, prefix, tmp_path):
    run("cmake", "--build", debian_build, "--target", "shardwright_opt_plugin")
    plugin = debian_build / "shardwright/libshardwright_opt_plugin.so"
    model = root / "tests/mlir/embed/inputs" / name
    run(
        DEBIAN / "bin/mlir-opt",
        f"--load-dialect-plugin={plugin}",
        f"--load-pass-plugin={plugin}",
        "--pass-pipeline=builtin.module(spmd-pipeline{strict})",
        *(model, "-o", tmp_path / name),
    )
    report = run(prefix / "bin/spmd-check", model, "--partitioned", tmp_path / name)
    assert report == "ok: the one-device result on 8 devices\n"


def test_cmake_with_mlir_21(cmake, run, toolchain, check_tiny_compiler):
    folder = cmake(toolchain, toolchain / "bin/clang++", f"-DCMAKE_PREFIX_PATH={toolchain}")
    check_tiny_compiler(folder / "tiny-compile")
    assert_is_the_core_alone(run, folder / "tiny-compile")


def test_bazel_workspace(run, root, check_tiny_compiler):
    bazel = (root / "dev", "exec", "env", "-C", root / "examples/embed", "bazel")
    try:
        run(*bazel, "build", "//:tiny-compile")
        built = run(*bazel, "info", "bazel-bin").splitlines()[-1]
        check_tiny_compiler(Path(built, "tiny-compile"))
    finally:
        run(*bazel, "shutdown")
