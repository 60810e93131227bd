load("//mlir:cc.bzl", "mlir_test")
load("//mlir:lit.bzl", "lit_suite")
load("//mlir:plugin.bzl", "sharding_plugin")

mlir_test(
    name = "notation_test",
    srcs = ["notation_test.cc"],
    deps = [
        "//dialects/nn",
        "//rules",
        "//rules/nn",
    ],
)

sharding_plugin(
    name = "toy_plugin.so",
    testonly = True,
    srcs = ["toy_plugin.cc"],
)

lit_suite(
    name = "rules",
    data = [":toy_plugin.so"],
    tools = [
        "//mlir/tools:spmd-check",
        "//mlir/tools:spmd-compile",
        "//mlir/tools:spmd-opt",
    ],
)
