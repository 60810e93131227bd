load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = ["//:above_runtime"])

# Runs bundles on any back end.
sw_cc_library(
    name = "executor",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    deps = [
        "//runtime/bundle",
        "//runtime/capi:kernel",
        "//runtime/device",
        "//runtime/processes",
        "//runtime/support",
        "//runtime/support:shared_object",
        "//runtime/tensors",
    ],
)
