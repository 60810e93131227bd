load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "input",
    group = "Input",
    deps = [
        "//dialects/nn",
        "//dialects/nn/expansions",
        "//passes/sharding",
        "//rules",
    ],
)
