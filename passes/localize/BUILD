load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "localize",
    group = "Localize",
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/custom",
        "//passes/sharding",
        "//passes/to_core",
    ],
)
