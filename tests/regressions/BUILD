load("//mlir:lit.bzl", "lit_suite")

# Small programs of kinds that `spmd-check random` meets only once in many seeds.
lit_suite(
    name = "regressions",
    tools = [
        "//mlir/tools:spmd-check",
        "//mlir/tools:spmd-opt",
    ],
)
