load("//mlir:lit.bzl", "lit_suite")

lit_suite(
    name = "routes",
    tools = [
        "//mlir/tools:spmd-compile",
        "//mlir/tools:spmd-opt",
    ],
)
