load("//mlir:cc.bzl", "mlir_library")
load("//mlir:tablegen.bzl", "tablegen", "td_library")

package(default_visibility = ["//:above_dialects"])

td_library(
    name = "td",
    srcs = ["dialect.td"],
)

tablegen(
    name = "dialect_inc",
    src = "dialect.td",
    kinds = {
        "dialect": "dialect",
        "enums": "enum",
    },
)

tablegen(
    name = "kernel_ops_inc",
    src = "kernel_ops.td",
    kinds = {"kernel_ops": "op"},
    deps = [":td"],
)

tablegen(
    name = "program_ops_inc",
    src = "program_ops.td",
    kinds = {"program_ops": "op"},
    deps = [
        ":td",
        "//dialects/spmd:td",
    ],
)

mlir_library(
    name = "exec",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-O1"],
    deps = [
        ":dialect_inc",
        ":kernel_ops_inc",
        ":program_ops_inc",
        "//dialects/spmd",
    ],
)
