load("//build:cc.bzl", "sw_cc_binary", "sw_cc_library")

package(default_visibility = ["//visibility:public"])

exports_files(["exports.lds"])

sw_cc_library(
    name = "capi",
    srcs = ["runtime.cc"],
    hdrs = ["runtime.h"],
    deps = ["//runtime"],
    alwayslink = True,
)

sw_cc_binary(
    name = "libshardwright_runtime.so",
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        # It has an exit handler, so it must never be unloaded.
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        ":capi",
    ],
)
