load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_sharding"])

pass_library(
    name = "partition",
    group = "Partition",
    deps = [
        "//dialects/spmd",
        "//passes/common",
        "//passes/common/cost",
        "//passes/sharding/layouts",
        "//passes/sharding/search",
        "//rules",
        "//rules/adapt",
    ],
)
