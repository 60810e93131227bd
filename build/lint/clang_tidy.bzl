"""Runs clang-tidy on each C++ source as a build action, so that Bazel caches the verdicts."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "use_cpp_toolchain")
load("@toolchain//:prefix.bzl", "PREFIX")
load("//build:precompiled_header.bzl", "compile_command")

def _compilation_context(target, attributes):
    targets = [target] + attributes.deps + getattr(attributes, "implementation_deps", [])
    return cc_common.merge_compilation_contexts(
        compilation_contexts = [each[CcInfo].compilation_context for each in targets if CcInfo in each],
    )

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind not in ["cc_binary", "cc_library", "cc_test"]:
        return []
    attributes = ctx.rule.attr
    context = _compilation_context(target, attributes)
    extra_inputs = getattr(attributes, "additional_compiler_inputs", [])

    # Bazel takes the shell's quoting off these before the compiler sees them.
    local_defines = [define.replace("\\\"", "\"") for define in attributes.local_defines]
    _, flags = compile_command(
        ctx,
        [ctx.expand_location(option, extra_inputs) for option in attributes.copts],
        include_directories = context.includes,
        quote_include_directories = context.quote_includes,
        system_include_directories = context.system_includes,
        preprocessor_defines = depset(local_defines, transitive = [context.defines]),
    )
    inputs = depset(
        [ctx.file._config, ctx.file._plugin] + ctx.rule.files.srcs,
        transitive = [context.headers] + [each.files for each in extra_inputs],
    )

    verdicts = []
    for source in ctx.rule.files.srcs:
        if source.extension != "cc" or not source.is_source:
            continue
        verdict = ctx.actions.declare_file("_tidy/{}/{}.passed".format(ctx.label.name, source.short_path))
        ctx.actions.run_shell(
            command = 'verdict=$1; shift; output=$("$@" 2>&1) && touch "$verdict" || { echo "$output"; exit 1; }',
            arguments = [
                verdict.path,
                PREFIX + "/bin/clang-tidy",
                "--quiet",
                "--config-file=" + ctx.file._config.path,
                "--load=" + ctx.file._plugin.path,
                source.path,
                "--",
                "--config=" + PREFIX + "/bin/x86_64-conda-linux-gnu-clang.cfg",
            ] + flags,
            inputs = inputs,
            outputs = [verdict],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
            use_default_shell_env = True,
        )
        verdicts.append(verdict)
    return [OutputGroupInfo(clang_tidy = depset(verdicts))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_plugin": attr.label(default = ":own_code_only.so", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
