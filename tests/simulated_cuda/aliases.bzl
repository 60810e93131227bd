"""Gives one file several names."""

def _aliases_impl(ctx):
    links = [ctx.actions.declare_file(name) for name in ctx.attr.names]
    for link in links:
        ctx.actions.symlink(output = link, target_file = ctx.file.src)
    return DefaultInfo(files = depset(links), runfiles = ctx.runfiles(links))

aliases = rule(
    implementation = _aliases_impl,
    attrs = {
        "names": attr.string_list(),
        "src": attr.label(allow_single_file = True),
    },
)
