load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = ["//:above_runtime"])

# Tensors in host memory and in files.
sw_cc_library(
    name = "tensors",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//runtime/bundle",
        "//runtime/support",
    ],
)
