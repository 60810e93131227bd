load("//build:cc.bzl", "sw_cc_library")
load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

sw_cc_library(
    name = "options",
    hdrs = ["options.h"],
)

mlir_library(
    name = "train",
    srcs = glob(["*.cc"]),
    deps = [
        ":options",
        "//passes/prepare",
    ],
)
