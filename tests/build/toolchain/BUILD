load("//mlir:lit.bzl", "lit_suite")

lit_suite(
    name = "toolchain",
    tools = ["//build/toolchain:install.sh"],
)
