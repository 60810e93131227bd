load("//build:cc.bzl", "sw_cc_library")
load("//mlir:cc.bzl", "mlir_binary", "mlir_library")

package(default_visibility = ["//visibility:public"])

sw_cc_library(
    name = "command_line",
    hdrs = ["command_line.h"],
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

mlir_library(
    name = "output",
    srcs = ["output.cc"],
    hdrs = ["output.h"],
    visibility = ["//visibility:private"],
    deps = ["//runtime/support"],
)

mlir_binary(
    name = "spmd-opt",
    srcs = ["spmd_opt.cc"],
    deps = [
        ":command_line",
        ":extensions",
        ":output",
        "//mlir:diagnostics",
        "//mlir:registration",
        "//passes/import/input",
        "//passes/sharding/rules",
        "//rules",
    ],
)

mlir_binary(
    name = "spmd-compile",
    srcs = ["spmd_compile.cc"],
    deps = [
        ":command_line",
        ":extensions",
        ":output",
        "//mlir:diagnostics",
        "//mlir:registration",
        "//passes/import/input",
        "//passes/pipelines",
        "//passes/plan",
        "//rules",
        "//runtime/support",
    ],
)

mlir_binary(
    name = "spmd-check",
    srcs = ["spmd_check.cc"],
    deps = [
        ":command_line",
        ":extensions",
        "//check",
        "//check/random",
        "//check/rules",
        "//check/search",
        "//mlir:diagnostics",
        "//passes/import/input",
        "//rules",
    ],
)

mlir_binary(
    name = "spmd-lsp-server",
    srcs = ["spmd_lsp_server.cc"],
    deps = [
        ":command_line",
        "//mlir:registration",
    ],
)
