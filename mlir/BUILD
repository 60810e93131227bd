load("//build:precompiled_header.bzl", "precompiled_header")
load(":cc.bzl", "mlir_library")
load(":plugin.bzl", "headers_of")

package(default_visibility = ["//:above_passes"])

exports_files(["run_lit.sh"])

precompiled_header(
    name = "precompiled",
    src = "precompiled.h",
    visibility = ["//:above_dialects"],
)

headers_of(
    name = "plugin_api",
    visibility = ["//visibility:public"],
    deps = [
        "//dialects/nn",
        "//dialects/nn/gradients",
        "//rules",
    ],
)

mlir_library(
    name = "registration",
    srcs = ["registration.cc"],
    hdrs = ["registration.h"],
    deps = [
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/nn/expansions",
        "//dialects/nn/gradients",
        "//dialects/spmd",
        "//passes:pipeline",
        "//passes/annotate",
        "//passes/custom",
        "//passes/fuse",
        "//passes/input",
        "//passes/localize",
        "//passes/prepare",
        "//passes/report",
        "//passes/schedule",
        "//passes/simplify",
        "//passes/stages",
        "//passes/to_core",
        "//passes/train",
        "//rules/nn",
        "//rules/upstream",
    ],
)

mlir_library(
    name = "diagnostics",
    srcs = ["diagnostics.cc"],
    hdrs = ["diagnostics.h"],
    deps = ["//passes/source"],
)

mlir_library(
    name = "flow",
    srcs = ["flow.cc"],
    hdrs = ["flow.h"],
    deps = [
        ":registration",
        "//passes:pipeline",
        "//passes/annotate",
        "//passes/custom",
        "//passes/emit:back_end",
        "//passes/emit/cpu",
        "//passes/emit/cuda",
        "//passes/localize",
        "//passes/partition",
        "//passes/simplify",
        "//passes/stages",
        "//passes/to_core",
        "//passes/train",
    ],
)

mlir_library(
    name = "compilation",
    srcs = ["compilation.cc"],
    hdrs = ["compilation.h"],
    deps = [
        ":flow",
        "//dialects/exec",
        "//passes/annotate",
        "//passes/emit:back_end",
        "//passes/emit:target",
        "//passes/input",
        "//passes/propagate",
        "//passes/report",
        "//runtime/bundle",
    ],
)
