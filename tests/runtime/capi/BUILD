load("//build:cc.bzl", "sw_cc_test")

sw_cc_test(
    name = "capi_test",
    size = "small",
    srcs = ["capi_test.cc"],
    deps = [
        "//runtime/bundle",
        "//runtime/capi",
        "//tests/runtime:testing",
    ],
)
