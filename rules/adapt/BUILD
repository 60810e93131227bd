load("//mlir:cc.bzl", "mlir_library")
load("//mlir:tablegen.bzl", "tablegen")

package(default_visibility = ["//:above_rules"])

tablegen(
    name = "interface_inc",
    src = "interface.td",
    kinds = {"interface": "op-interface"},
)

mlir_library(
    name = "adapt",
    srcs = ["interface.cc"],
    hdrs = ["interface.h"],
    deps = [":interface_inc"],
)
