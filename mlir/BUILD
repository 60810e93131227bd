load("//build:precompiled_header.bzl", "precompiled_header")
load(":cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

exports_files(["run_lit.sh"])

precompiled_header(
    name = "precompiled",
    src = "precompiled.h",
    visibility = ["//:above_dialects"],
)

mlir_library(
    name = "registration",
    srcs = ["registration.cc"],
    hdrs = ["registration.h"],
    deps = [
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/nn/expansions",
        "//dialects/spmd",
        "//passes/annotate",
        "//passes/simplify",
        "//passes/prepare",
        "//passes/to_core",
    ],
)
