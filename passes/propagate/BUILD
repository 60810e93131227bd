load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "propagate",
    group = "Propagate",
    deps = [
        "//dialects/spmd",
        "//passes/sharding",
        "//rules",
    ],
)
