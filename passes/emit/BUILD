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

mlir_library(
    name = "back_end",
    srcs = [
        "back_end.cc",
        "signature.cc",
        "steps.cc",
    ],
    hdrs = [
        "back_end.h",
        "signature.h",
        "steps.h",
    ],
    deps = [
        ":target",
        "//dialects/exec",
        "//dialects/spmd",
        "//passes/custom",
        "//passes/fuse",
        "//passes/schedule",
        "//passes/source",
        "//runtime/bundle",
    ],
)
