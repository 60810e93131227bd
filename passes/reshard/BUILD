load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "reshard",
    group = "Reshard",
    deps = [
        "//dialects/spmd",
        "//passes/sharding",
        "//rules",
    ],
)
