load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_codegen"])

pass_library(
    name = "fuse",
    group = "Fuse",
    deps = [
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/codegen/schedule:marks",
        "//passes/common",
    ],
)
