load("//mlir:cc.bzl", "mlir_test")

mlir_test(
    name = "notation_test",
    srcs = ["notation_test.cc"],
    deps = [
        "//dialects/nn",
        "//rules",
        "//rules/nn",
    ],
)
