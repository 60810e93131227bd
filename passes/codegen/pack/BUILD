load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//passes:from_codegen"])

pass_library(
    name = "pack",
    group = "Pack",
    deps = [
        "//dialects/exec",
        "//passes/codegen/bundle",
        "//passes/codegen/cuda",
        "//passes/codegen/schedule",
        "//passes/common",
    ],
)
