load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "expand",
    group = "Expand",
    deps = [
        "//dialects/spmd",
        "//passes/propagate",
        "//passes/sharding",
        "//rules",
    ],
)
