load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_graph"])

pass_library(
    name = "simplify",
    group = "Simplify",
    deps = [
        "//dialects/nn",
        "//dialects/nn/expansions",
        "//dialects/spmd",
        "//passes/common",
        "//passes/common/nn",
        "//passes/plan",
    ],
)
