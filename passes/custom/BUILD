load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "custom",
    group = "Custom",
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/input",
        "//passes/partition",
        "//passes/sharding",
        "//passes/to_core",
        "//rules",
    ],
)
