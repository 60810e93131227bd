load("//mlir:cc.bzl", "mlir_test")

mlir_test(
    name = "interpreter_test",
    srcs = ["interpreter_test.cc"],
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//mlir/interpreter",
    ],
)
