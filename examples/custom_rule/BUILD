load("//mlir:plugin.bzl", "sharding_plugin")

sharding_plugin(
    name = "acme.so",
    srcs = ["plugin.cc"],
)
