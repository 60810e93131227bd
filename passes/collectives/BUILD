load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "collectives",
    group = "Collectives",
    deps = [
        "//dialects/spmd",
        "//passes/sharding",
        "//rules",
    ],
)
