load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = ["//tests:__subpackages__"])

# What a back end defines in order to run the suite.
sw_cc_library(
    name = "hooks",
    testonly = True,
    hdrs = ["conformance.h"],
    deps = ["//runtime/device"],
)

# The tests that every back end passes.
sw_cc_library(
    name = "conformance",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = ["device_vector.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":hooks",
        "//runtime/executor",
        "//tests/runtime:testing",
    ],
    alwayslink = True,
)
