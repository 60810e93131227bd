load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_rules"])

mlir_library(
    name = "nn",
    srcs = glob(["*.cc"]),
    hdrs = ["rules.h"],
    deps = [
        "//dialects/nn",
        "//rules",
    ],
)
