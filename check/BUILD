load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

mlir_library(
    name = "check",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//check/interpreter",
        "//dialects/nn",
        "//dialects/spmd",
        "//mlir:diagnostics",
        "//mlir:registration",
        "//passes/codegen/bundle",
        "//passes/common",
        "//passes/import/input",
        "//passes/pipelines",
        "//passes/plan",
        "//passes/sharding/collectives",
        "//passes/sharding/layouts",
        "//passes/sharding/partition",
        "//rules",
        "//runtime/bundle",
        "//runtime/capi",
        "//runtime/cpu",
        "//runtime/support",
        "//runtime/support:spelling",
        "//runtime/tensors",
    ],
)
