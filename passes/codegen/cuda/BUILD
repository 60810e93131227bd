load("//build:cc.bzl", "sw_cc_library")
load("//build:embed.bzl", "embed_text")
load("//mlir:cc.bzl", "mlir_library")

package(default_visibility = ["//passes:from_codegen"])

DEVICE_SOURCES = [
    "attention",
    "cache_attention",
    "grouped_product",
    "prelude",
    "tiles",
    "warp_products",
    "warpgroup_products",
]

[embed_text(
    name = name,
    srcs = [name + ".cuh"],
    out = name + ".inc",
) for name in DEVICE_SOURCES]

sw_cc_library(
    name = "nvrtc_compiler",
    srcs = ["nvrtc_compiler.cc"],
    hdrs = ["nvrtc_compiler.h"],
    deps = [
        "//runtime/support:nvidia_library",
        "@toolchain//:cuda_headers",
    ],
)

mlir_library(
    name = "cuda",
    srcs = glob(
        ["*.cc"],
        exclude = ["nvrtc_compiler.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["nvrtc_compiler.h"],
    ) + [name + ".inc" for name in DEVICE_SOURCES],
    deps = [
        ":nvrtc_compiler",
        "//dialects/exec",
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/codegen/bundle",
        "//passes/codegen/schedule:marks",
        "//runtime/bundle",
        "@toolchain//:fmt",
    ],
)
