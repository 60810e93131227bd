load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "stages",
    group = "Stages",
    deps = [
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/annotate",
        "//passes/sharding",
        "//passes/source",
        "//passes/to_core",
        "//rules",
    ],
)
