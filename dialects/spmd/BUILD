load("//mlir:cc.bzl", "mlir_library")
load("//mlir:tablegen.bzl", "tablegen", "td_library")

package(default_visibility = ["//:above_dialects"])

td_library(
    name = "td",
    srcs = glob(["*.td"]),
)

tablegen(
    name = "attrs_inc",
    src = "attrs.td",
    kinds = {
        "attrs": "attrdef",
        "dialect": "dialect",
        "enums": "enum",
    },
    deps = [":td"],
)

tablegen(
    name = "interfaces_inc",
    src = "interfaces.td",
    kinds = {"interfaces": "op-interface"},
)

tablegen(
    name = "ops_inc",
    src = "ops.td",
    kinds = {"ops": "op"},
    deps = [":td"],
)

tablegen(
    name = "manual_ops_inc",
    src = "manual_ops.td",
    kinds = {"manual_ops": "op"},
    deps = [":td"],
)

mlir_library(
    name = "spmd",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        ":attrs_inc",
        ":interfaces_inc",
        ":manual_ops_inc",
        ":ops_inc",
        "//runtime/support:spelling",
    ],
)
