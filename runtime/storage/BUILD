load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = ["//:above_runtime"])

# A program's persistent tensors on disk: weights and checkpoints.
sw_cc_library(
    name = "storage",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//runtime/bundle",
        "//runtime/executor",
        "//runtime/support",
        "//runtime/tensors",
    ],
)
