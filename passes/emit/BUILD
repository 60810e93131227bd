load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

mlir_library(
    name = "target",
    srcs = ["target.cc"],
    hdrs = ["target.h"],
    deps = [
        "//dialects/exec",
        "//runtime/bundle",
    ],
)
