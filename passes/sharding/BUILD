load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

# What the sharding passes share. Like them, it knows ops only through rules and interfaces.
mlir_library(
    name = "sharding",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//dialects/spmd",
        "//rules",
    ],
)
