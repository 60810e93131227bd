load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "rules",
    group = "Rules",
    deps = [
        "//passes/sharding",
        "//rules",
    ],
)
