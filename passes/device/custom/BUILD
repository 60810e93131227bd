load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_device"])

pass_library(
    name = "custom",
    group = "InlineCustom",
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/common",
        "//passes/common/cost",
        "//passes/device/shards",
        "//passes/import/custom",
        "//passes/sharding/layouts",
        "//passes/sharding/partition",
        "//rules",
    ],
)
