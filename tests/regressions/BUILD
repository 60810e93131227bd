load("//mlir:lit.bzl", "lit_suite")

# Small programs of kinds that `spmd-check random` or a fuzzer meets only once in many.
lit_suite(
    name = "regressions",
    tools = [
        "//mlir/tools:spmd-check",
        "//mlir/tools:spmd-compile",
        "//mlir/tools:spmd-opt",
    ],
)
