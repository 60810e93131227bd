load("//build:cc.bzl", "sw_cc_library")
load("//mlir:cc.bzl", "mlir_binary")

package(default_visibility = ["//visibility:public"])

sw_cc_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//visibility:private"],
    deps = ["//runtime/support:version"],
)

mlir_binary(
    name = "spmd-opt",
    srcs = ["spmd_opt.cc"],
    deps = [
        ":version",
        "//mlir:registration",
    ],
)

mlir_binary(
    name = "spmd-compile",
    srcs = ["spmd_compile.cc"],
    deps = [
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
        ":version",
        "//mlir/check",
        "//mlir/check/random",
    ],
)
