load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_rules"])

mlir_library(
    name = "rules",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = ["//dialects/spmd"],
)
