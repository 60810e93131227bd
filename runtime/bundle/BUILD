load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = [
    "//:above_passes",
    "//:above_runtime",
])

sw_cc_library(
    name = "bundle",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//runtime/support",
    ],
)
