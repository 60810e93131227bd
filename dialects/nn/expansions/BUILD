load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_dialects"])

mlir_library(
    name = "expansions",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
    ],
)
