load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_rules"])

mlir_library(
    name = "upstream",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//rules",
        "//rules/adapt",
    ],
)
