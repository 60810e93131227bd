load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "report",
    group = "Report",
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/annotate",
    ],
)
