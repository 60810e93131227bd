load("//build:cc.bzl", "sw_cc_library")
load("//mlir:cc.bzl", "mlir_binary", "mlir_library")

package(default_visibility = ["//visibility:public"])

sw_cc_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//visibility:private"],
    deps = ["//runtime/support:version"],
)

mlir_library(
    name = "extensions",
    srcs = ["extensions.cc"],
    hdrs = ["extensions.h"],
    # A plugin calls the tool's own copy of the dialects and rules.
    linkopts = ["-rdynamic"],
    visibility = ["//visibility:private"],
)

mlir_binary(
    name = "spmd-opt",
    srcs = ["spmd_opt.cc"],
    deps = [
        ":extensions",
        ":version",
        "//mlir:registration",
        "//passes/rules",
        "//rules",
    ],
)

mlir_binary(
    name = "spmd-compile",
    srcs = ["spmd_compile.cc"],
    deps = [
        ":extensions",
        ":version",
        "//mlir:compilation",
        "//mlir:diagnostics",
        "//mlir:stages",
    ],
)

mlir_binary(
    name = "spmd-check",
    srcs = ["spmd_check.cc"],
    deps = [
        ":extensions",
        ":version",
        "//mlir/check",
        "//mlir/check/random",
        "//mlir/check/rules",
    ],
)

mlir_binary(
    name = "spmd-lsp-server",
    srcs = ["spmd_lsp_server.cc"],
    deps = [
        ":version",
        "//mlir:registration",
    ],
)
