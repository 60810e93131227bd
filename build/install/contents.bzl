"""Lists what `./dev install` copies."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _archive(ctx):
    """One static library of `core` and all that it depends on."""
    objects = [
        file
        for linker_input in ctx.attr.core[CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        for file in library.pic_objects
    ]
    archive = ctx.actions.declare_file("libshardwright_core.a")
    ctx.actions.run(
        executable = find_cpp_toolchain(ctx).ar_executable,
        arguments = [ctx.actions.args().add("qcsD").add(archive).add_all(objects)],
        inputs = objects,
        outputs = [archive],
        mnemonic = "CppArchive",
    )
    return archive

def _contents_impl(ctx):
    files = {"bin/" + file.basename: file for file in ctx.files.tools}
    files |= {"lib/" + file.basename: file for file in ctx.files.libraries + [_archive(ctx)]}
    for dep in ctx.attr.headers + [ctx.attr.core]:
        for file in dep[CcInfo].compilation_context.headers.to_list():
            if "/_virtual_includes/" in file.path:
                files["include/" + file.path.split("/_virtual_includes/")[1].partition("/")[2]] = file
    for file in ctx.files.includes:
        files["include/shardwright/" + file.short_path] = file

    listing = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(listing, json.encode({place: file.path for place, file in files.items()}))
    return DefaultInfo(files = depset([listing] + files.values()))

contents = rule(
    implementation = _contents_impl,
    doc = "Writes a JSON map from each place under the prefix to its file in the execution root.",
    attrs = {
        "core": attr.label(providers = [CcInfo], doc = "Becomes a static library, with headers."),
        "headers": attr.label_list(providers = [CcInfo], doc = "Gives all that these include."),
        "includes": attr.label_list(allow_files = True, doc = "Single files to include."),
        "libraries": attr.label_list(),
        "tools": attr.label_list(),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    toolchains = use_cpp_toolchain(),
)
