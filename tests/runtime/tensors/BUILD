load("//build:cc.bzl", "sw_cc_test")

sw_cc_test(
    name = "tensors_test",
    size = "small",
    srcs = ["tensors_test.cc"],
    deps = [
        "//runtime/tensors",
        "//tests/runtime:testing",
    ],
)
