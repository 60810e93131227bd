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
        "//mlir:flow",
        "//mlir/interpreter",
        "//passes/annotate",
        "//passes/collectives",
        "//passes/emit:back_end",
        "//passes/input",
        "//passes/partition",
        "//passes/sharding",
        "//passes/to_core",
        "//rules",
        "//runtime/bundle",
        "//runtime/capi",
        "//runtime/cpu",
        "//runtime/tensors",
    ],
)
