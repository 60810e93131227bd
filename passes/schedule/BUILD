load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "schedule",
    group = "Schedule",
    deps = [
        "//dialects/exec",
        "//dialects/spmd",
    ],
)
