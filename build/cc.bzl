"""C++ targets with the project's warnings and include layout."""

COPTS = [
    "-Wall",
    "-Wextra",
    "-Wno-unused-parameter",
    "-Wno-missing-field-initializers",
    "-Werror",
]

def sw_cc_library(name, copts = [], **kwargs):
    """A cc_library whose headers are included as `shardwright/<package>/<file>`."""
    native.cc_library(
        name = name,
        copts = COPTS + copts,
        include_prefix = "shardwright/" + native.package_name(),
        **kwargs
    )

def sw_cc_binary(name, copts = [], linkopts = [], **kwargs):
    """A cc_binary with the project's warnings. Once installed, it prefers the libraries beside it."""
    native.cc_binary(
        name = name,
        copts = COPTS + copts,
        linkopts = ["-Wl,-rpath,$$ORIGIN/../lib/shardwright/lib"] + linkopts,
        **kwargs
    )

def sw_cc_test(name, copts = [], deps = [], **kwargs):
    """A GoogleTest binary."""
    native.cc_test(
        name = name,
        copts = COPTS + ["-O0", "-U_FORTIFY_SOURCE"] + copts,
        deps = deps + ["@toolchain//:gtest_main"],
        **kwargs
    )
