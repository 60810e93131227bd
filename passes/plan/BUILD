load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//passes:shared"])

mlir_library(
    name = "plan",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//passes/common",
        "//passes/common/cost",
        "//rules",
        "@toolchain//:yaml",
    ],
)
