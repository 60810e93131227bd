load("//build:cc.bzl", "sw_cc_library")

sw_cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//runtime/support:status",
        "@toolchain//:gtest_main",
    ],
)
