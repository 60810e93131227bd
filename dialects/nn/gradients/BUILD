load("//mlir:cc.bzl", "mlir_library")
load("//mlir:tablegen.bzl", "tablegen")

package(default_visibility = ["//:above_dialects"])

tablegen(
    name = "interface_inc",
    src = "interface.td",
    kinds = {"interface": "op-interface"},
)

mlir_library(
    name = "gradients",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        ":interface_inc",
        "//dialects/nn",
        "//dialects/nn/expansions",
        "//dialects/spmd",
    ],
)
