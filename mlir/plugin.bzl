"""Plugins for spmd-opt, spmd-compile and spmd-check."""

load("//build:cc.bzl", "sw_cc_binary")

def _headers_impl(ctx):
    contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps]
    return CcInfo(compilation_context = cc_common.merge_compilation_contexts(compilation_contexts = contexts))

headers_of = rule(
    implementation = _headers_impl,
    doc = "The headers of some libraries, without their code.",
    attrs = {"deps": attr.label_list(providers = [CcInfo])},
)

def sharding_plugin(name, deps = [], **kwargs):
    """A shared library for `--plugin`. The tool that loads it supplies the project's code."""
    sw_cc_binary(
        name = name,
        linkshared = True,
        deps = deps + [Label("//mlir:plugin_api"), Label("@toolchain//:mlir")],
        **kwargs
    )
