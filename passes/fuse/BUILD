load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "fuse",
    group = "Fuse",
    deps = [
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/spmd",
    ],
)
