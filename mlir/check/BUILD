load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

mlir_library(
    name = "check",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//mlir:diagnostics",
        "//mlir:stages",
        "//mlir/interpreter",
        "//passes/annotate",
        "//passes/emit:back_end",
        "//runtime/bundle",
        "//runtime/capi",
        "//runtime/tensors",
    ],
)
