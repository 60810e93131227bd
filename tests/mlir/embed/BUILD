load("//mlir:lit.bzl", "lit_suite")

lit_suite(
    name = "embed",
    tools = [
        "//mlir/embed:libshardwright_opt_plugin.so",
        "//mlir/tools:spmd-check",
    ],
)
