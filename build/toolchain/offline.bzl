"""Stand-ins for the rule sets that Bazel would otherwise download.

Only the root WORKSPACE calls this: a project that depends on Shardwright brings the real ones.
"""

def _forwarding(rules):
    return "".join([
        "def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(rule)
        for rule in rules
    ])

def _one_file_repository_impl(ctx):
    ctx.file(ctx.attr.path, ctx.attr.content)
    ctx.file(ctx.attr.path.rpartition("/")[0] + "/BUILD" if "/" in ctx.attr.path else "BUILD")

_one_file_repository = repository_rule(
    implementation = _one_file_repository_impl,
    attrs = {"content": attr.string(), "path": attr.string()},
)

# buildifier: disable=unnamed-macro
def offline_rule_sets():
    """Defines rules_cc, rules_python and bazel_skylib, so that a build needs no network."""
    _one_file_repository(
        name = "rules_cc",
        path = "cc/defs.bzl",
        content = _forwarding(["cc_library", "cc_toolchain", "cc_toolchain_suite"]),
    )
    _one_file_repository(
        name = "rules_python",
        path = "python/defs.bzl",
        content = _forwarding(["py_binary", "py_library", "py_test"]),
    )
    _one_file_repository(
        name = "bazel_skylib",
        path = "bzl_library.bzl",
        content = "def bzl_library(**_):\n    pass\n",
    )
