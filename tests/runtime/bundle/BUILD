load("//build:cc.bzl", "sw_cc_test")

sw_cc_test(
    name = "bundle_test",
    size = "small",
    srcs = [
        "bundle_test.cc",
        "stages_test.cc",
    ],
    data = glob(["version_1/**"]),
    deps = [
        "//runtime/bundle",
        "//runtime/support",
        "//tests/runtime:testing",
    ],
)
