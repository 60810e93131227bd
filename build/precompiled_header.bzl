"""A Clang precompiled header, built with the flags of the code that will use it."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def compile_command(ctx, user_flags, **variables):
    """Returns the compiler and the flags with which Bazel would compile C++ in this configuration.

    Args:
      ctx: a rule or aspect context with the `cpp` fragment and the C++ toolchain.
      user_flags: the target's own options.
      **variables: include directories and defines, as for `create_compile_variables`.

    Returns:
      The compiler's path and a list of flags.
    """
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + user_flags,
            use_pic = True,
            **variables
        ),
    )
    return toolchain.compiler_executable, flags

def _precompiled_header_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    compiler, flags = compile_command(ctx, [
        "-fpch-instantiate-templates",
        "-Xclang",
        "-fno-pch-timestamp",
    ])

    # Reading standard input keeps the checkout's path out of the result, so that checkouts can
    # share it through the disk cache.
    ctx.actions.run_shell(
        command = '"$@" -c -x c++-header - -o {} < {}'.format(output.path, ctx.file.src.path),
        arguments = [compiler] + flags,
        inputs = [ctx.file.src],
        outputs = [output],
        mnemonic = "PrecompileHeader",
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([output]))

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "src": attr.label(allow_single_file = [".h"], doc = "Includes only system headers."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
