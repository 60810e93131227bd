"""lit and FileCheck tests."""

load("@toolchain//:prefix.bzl", "PREFIX")

def lit_suite(name, tools = ["//mlir/tools:spmd-opt"], data = [], **kwargs):
    """One test that runs lit on the package's `.mlir` and `.test` files.

    Args:
      name: the test.
      tools: the programs that RUN lines call, besides LLVM's own.
      data: further files that the tests read. Those under `inputs/` need no mention.
      **kwargs: passed to the test rule.
    """
    native.sh_test(
        name = name,
        srcs = ["//mlir:run_lit.sh"],
        args = [native.package_name()] + ["$(rootpath %s)" % tool for tool in tools],
        data = native.glob(["*.mlir", "*.test", "inputs/**"]) + tools + data + ["//tests:lit.cfg.py"],
        env = {"SHARDWRIGHT_TOOLCHAIN": PREFIX},
        **kwargs
    )
