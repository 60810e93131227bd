load("//build:cc.bzl", "sw_cc_library")

package(default_visibility = ["//:above_runtime"])

# The interfaces that a back end implements.
sw_cc_library(
    name = "device",
    hdrs = [
        "backend.h",
        "communicator.h",
        "device.h",
    ],
    deps = ["//runtime/bundle"],
)
