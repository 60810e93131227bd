load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

mlir_library(
    name = "search",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # This only builds text, which more optimization makes slow to compile.
    copts = ["-O1"],
    deps = [
        "//check",
        "//check/random",
        "//mlir:diagnostics",
        "//mlir:registration",
        "//passes/import/input",
        "//passes/pipelines",
        "//passes/plan",
    ],
)
