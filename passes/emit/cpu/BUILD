load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

mlir_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//dialects/exec",
        "//passes/emit:target",
        "//runtime/bundle",
    ],
)
