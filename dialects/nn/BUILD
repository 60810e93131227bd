load("//mlir:cc.bzl", "mlir_library")
load("//mlir:tablegen.bzl", "tablegen", "td_library")

package(default_visibility = ["//:above_dialects"])

FAMILIES = [
    "cache_ops",
    "custom_ops",
    "elementwise_ops",
    "layout_ops",
    "linear_ops",
    "loss_ops",
    "neural_ops",
    "optimizer_ops",
    "routed_ops",
    "window_ops",
]

td_library(
    name = "base_td",
    srcs = [
        "base.td",
        "interfaces.td",
    ],
)

tablegen(
    name = "base_inc",
    src = "base.td",
    kinds = {
        "dialect": "dialect",
        "enums": "enum",
    },
)

tablegen(
    name = "interfaces_inc",
    src = "interfaces.td",
    kinds = {"interfaces": "op-interface"},
)

[
    tablegen(
        name = family + "_inc",
        src = family + ".td",
        kinds = {family: "op"},
        deps = [":base_td"],
    )
    for family in FAMILIES
]

mlir_library(
    name = "nn",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # Generated accessors, parsers and printers gain little from more, and compile twice as slowly.
    copts = ["-O1"],
    deps = [
        ":base_inc",
        ":interfaces_inc",
        "//dialects/spmd",
    ] + [family + "_inc" for family in FAMILIES],
)
