load("//build:cc.bzl", "sw_cc_test")

sw_cc_test(
    name = "storage_test",
    size = "small",
    srcs = ["storage_test.cc"],
    data = glob(["version_1/**"]),
    env = {"SHARDWRIGHT_POISON": "1"},
    deps = [
        "//runtime/cpu",
        "//runtime/storage",
        "//tests/runtime:testing",
    ],
)
