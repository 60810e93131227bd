load("//build:cc.bzl", "sw_cc_binary")

# clang-tidy, which loads this, supplies Clang's symbols.
sw_cc_binary(
    name = "own_code_only.so",
    srcs = ["own_code_only.cc"],
    linkshared = True,
    visibility = ["//visibility:public"],
)
