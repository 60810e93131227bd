load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_device"])

pass_library(
    name = "routes",
    group = "Routes",
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/common",
    ],
)
