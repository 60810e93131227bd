load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "localize",
    group = "Localize",
    deps = [
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/custom",
        "//passes/sharding",
        "//passes/stages",
        "//passes/to_core",
    ],
)
