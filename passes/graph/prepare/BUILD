load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_graph"])

pass_library(
    name = "prepare",
    group = "Prepare",
    deps = [
        "//dialects/nn",
        "//dialects/nn/expansions",
        "//dialects/spmd",
        "//passes/common",
        "//passes/common/nn",
        "//passes/graph/program",
    ],
)
