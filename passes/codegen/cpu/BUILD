load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//passes:from_codegen"])

mlir_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/codegen/bundle",
        "//runtime/bundle",
    ],
)
