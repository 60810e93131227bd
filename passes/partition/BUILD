load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "partition",
    group = "Partition",
    deps = [
        "//dialects/spmd",
        "//passes/sharding",
        "//rules",
        "//rules/adapt",
    ],
)
