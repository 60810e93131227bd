load("//mlir:cc.bzl", "mlir_binary")

package(default_visibility = ["//visibility:public"])

mlir_binary(
    name = "spmd-opt",
    srcs = ["spmd_opt.cc"],
    deps = ["//mlir:registration"],
)
