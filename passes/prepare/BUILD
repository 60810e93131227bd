load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "prepare",
    group = "Prepare",
    deps = [
        "//dialects/nn",
        "//dialects/nn/expansions",
        "//dialects/spmd",
        "//passes/to_core",
    ],
)
