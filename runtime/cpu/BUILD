load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = ["//:above_runtime"])

sw_cc_library(
    name = "parallel",
    srcs = ["parallel.cc"],
    hdrs = ["parallel.h"],
    deps = ["@toolchain//:openmp"],
)

sw_cc_library(
    name = "reduce",
    srcs = ["reduce.cc"],
    hdrs = ["reduce.h"],
    deps = [
        "//runtime/bundle",
        "//runtime/tensors",
    ],
)

sw_cc_library(
    name = "thread_communicator",
    srcs = ["thread_communicator.cc"],
    hdrs = ["thread_communicator.h"],
    linkopts = ["-pthread"],
    deps = [
        ":parallel",
        ":reduce",
        "//runtime/device",
        "//runtime/support:error",
    ],
)

sw_cc_library(
    name = "cpu",
    srcs = [
        "avx2_tiles.cc",
        "avx512_tiles.cc",
        "backend.cc",
        "convolution.cc",
        "cpu_device.cc",
        "cpu_features.cc",
        "grouped_product.cc",
        "host_memory.cc",
        "kernels.cc",
        "onednn.cc",
        "onednn_product.cc",
        "process_communicator.cc",
        "product.cc",
        "streamed_product.cc",
        "streams.cc",
        "tiled_product.cc",
    ],
    hdrs = [
        "backend.h",
        "convolution.h",
        "cpu_device.h",
        "cpu_features.h",
        "grouped_product.h",
        "host_memory.h",
        "kernels.h",
        "onednn.h",
        "process_communicator.h",
        "product.h",
        "streams.h",
        "tiles.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":parallel",
        ":reduce",
        ":thread_communicator",
        "//runtime/bundle",
        "//runtime/device",
        "//runtime/processes",
        "//runtime/support:error",
        "//runtime/support:shared_object",
        "//runtime/tensors",
        "@toolchain//:onednn",
    ],
)
