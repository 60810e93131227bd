load("//mlir:cc.bzl", "mlir_library")
load("//mlir:tablegen.bzl", "tablegen", "td_library")

package(default_visibility = ["//:above_rules"])

td_library(
    name = "td",
    srcs = ["rule_interface.td"],
    visibility = ["//visibility:public"],
)

tablegen(
    name = "rule_interface_inc",
    src = "rule_interface.td",
    kinds = {"rule_interface": "op-interface"},
)

# Apart from the rest, so that a dialect may implement it.
mlir_library(
    name = "interface",
    srcs = ["rule_interface.cc"],
    hdrs = ["rule_interface.h"],
    visibility = ["//:above_dialects"],
    deps = [":rule_interface_inc"],
)

mlir_library(
    name = "parser",
    hdrs = ["rule_parser.h"],
    visibility = ["//visibility:private"],
)

mlir_library(
    name = "rules",
    srcs = glob(
        ["*.cc"],
        exclude = ["rule_interface.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "rule_interface.h",
            "rule_parser.h",
        ],
    ),
    implementation_deps = [":parser"],
    deps = [
        ":interface",
        "//dialects/spmd",
    ],
)
