"""C++ targets that use MLIR."""

load("//build:cc.bzl", "sw_cc_binary", "sw_cc_library", "sw_cc_test")
load(":tablegen.bzl", "pass_tablegen")

_HEADER = Label("//mlir:precompiled")

def _with_mlir(kwargs):
    return kwargs | {
        "additional_compiler_inputs": [_HEADER],
        "copts": ["-include-pch", "$(execpath %s)" % _HEADER] + kwargs.get("copts", []),
        "deps": kwargs.get("deps", []) + ["@toolchain//:mlir"],
    }

def mlir_library(name, **kwargs):
    """A library that links MLIR and compiles with its precompiled headers."""
    sw_cc_library(name = name, **_with_mlir(kwargs))

def pass_library(name, group, deps = [], **kwargs):
    """A package of passes: all its sources, and what `passes.td` declares."""
    pass_tablegen(name = name + "_inc", group = group)
    mlir_library(
        name = name,
        srcs = native.glob(["*.cc"]),
        hdrs = native.glob(["*.h"]),
        deps = deps + [name + "_inc"],
        **kwargs
    )

def mlir_binary(name, srcs, deps = [], **kwargs):
    """A program or shared library. Only libraries can take a precompiled header, hence the pair."""
    mlir_library(name = name + "_main", srcs = srcs, deps = deps, alwayslink = True)
    sw_cc_binary(name = name, deps = [name + "_main"], **kwargs)

def mlir_test(name, srcs, deps = [], **kwargs):
    """A GoogleTest binary that uses MLIR."""
    mlir_library(name = name + "_cases", srcs = srcs, deps = deps, alwayslink = True, testonly = True)
    sw_cc_test(name = name, deps = [name + "_cases"], **kwargs)
