load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

mlir_library(
    name = "source",
    srcs = ["source.cc"],
    hdrs = ["source.h"],
)
