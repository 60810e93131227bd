load("//build:cc.bzl", "sw_cc_test")

sw_cc_test(
    name = "capi",
    srcs = ["compiler_test.cc"],
    deps = ["//mlir/capi"],
)
