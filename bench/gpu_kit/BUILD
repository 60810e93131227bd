load("//build:cc.bzl", "sw_cc_binary")

# The runtime for a machine that has no toolchain.
sw_cc_binary(
    name = "libshardwright_runtime.so",
    srcs = ["cuda_only.cc"],
    linkopts = [
        "-Wl,--as-needed",
        "-Wl,--version-script=$(location //runtime/capi:exports.lds)",
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    deps = [
        "//runtime",
        "//runtime/capi",
        "//runtime/capi:exports.lds",
        "//runtime/cuda",
    ],
)
