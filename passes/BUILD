load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

mlir_library(
    name = "pipeline",
    srcs = ["pipeline.cc"],
    hdrs = ["pipeline.h"],
    deps = [
        "//passes/collectives",
        "//passes/expand",
        "//passes/partition",
        "//passes/propagate",
        "//passes/reshard",
        "//passes/rules",
    ],
)
