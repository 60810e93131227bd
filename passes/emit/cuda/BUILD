load("//build:embed.bzl", "embed_text")
load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//:above_passes"])

embed_text(
    name = "prelude",
    srcs = ["prelude.cuh"],
    out = "prelude.inc",
)

mlir_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]) + ["prelude.inc"],
    deps = [
        "//dialects/exec",
        "//passes/emit:target",
        "//runtime/bundle",
        "//runtime/cuda:library",
        "@toolchain//:cuda_headers",
        "@toolchain//:fmt",
    ],
)
