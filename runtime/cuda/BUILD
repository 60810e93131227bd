load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = ["//:above_runtime"])

# The compiler loads NVRTC the way that the runtime loads the other libraries.
sw_cc_library(
    name = "library",
    srcs = ["library.cc"],
    hdrs = ["library.h"],
    linkopts = ["-ldl"],
    visibility = [
        "//:above_runtime",
        "//passes/emit/cuda:__pkg__",
    ],
    deps = [
        "//runtime/support:error",
        "//runtime/support:status",
    ],
)

sw_cc_library(
    name = "cuda",
    srcs = glob(
        ["*.cc"],
        exclude = ["library.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["library.h"],
    ),
    linkopts = ["-pthread"],
    deps = [
        ":library",
        "//runtime/cpu:reduce",
        "//runtime/cpu:thread_communicator",
        "//runtime/device",
        "//runtime/support:error",
        "@toolchain//:cuda_headers",
    ],
)
