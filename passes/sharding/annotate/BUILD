load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_sharding"])

pass_library(
    name = "annotate",
    group = "Annotate",
    deps = [
        "//dialects/spmd",
        "//passes/common",
        "//passes/plan",
        "//passes/sharding/layouts",
        "//runtime/support:spelling",
    ],
)
