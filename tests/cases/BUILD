load("//mlir:lit.bzl", "lit_suite")

# The ways in which sharded programs go wrong, one file for each.
lit_suite(
    name = "cases",
    tools = [
        "//mlir/tools:spmd-check",
        "//mlir/tools:spmd-compile",
        "//mlir/tools:spmd-opt",
    ],
)
