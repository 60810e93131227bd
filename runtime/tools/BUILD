load("//build:cc.bzl", "sw_cc_binary", "sw_cc_library")

sw_cc_library(
    name = "run",
    srcs = glob(
        ["*.cc"],
        exclude = ["spmd_run.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//:above_runtime"],
    deps = [
        "//runtime",
        "//runtime/cpu",
        "@toolchain//:cli11",
    ],
)

sw_cc_binary(
    name = "spmd-run",
    srcs = ["spmd_run.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":run",
        "//runtime/support:version",
    ],
)
