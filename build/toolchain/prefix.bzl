"""Exposes the installed toolchain (see environment.yml) as the repository `@toolchain`."""

_TOOLS = {
    "FileCheck": "libexec/llvm/FileCheck",
    "clang-tidy": "bin/clang-tidy",
    "lit": "bin/lit",
    "mlir-tblgen": "bin/mlir-tblgen",
}

def _toolchain_prefix_impl(ctx):
    prefix = ctx.os.environ.get("SHARDWRIGHT_TOOLCHAIN")
    if not prefix:
        fail("SHARDWRIGHT_TOOLCHAIN is not set; build with ./dev, or run ./dev exec bazel ...")
    for name, path in _TOOLS.items():
        ctx.symlink(prefix + "/" + path, "bin/" + name)
    ctx.symlink(prefix + "/targets/x86_64-linux/include", "cuda")
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix)
    ctx.symlink(Label("//build/toolchain:toolchain.BUILD"), "BUILD")

toolchain_prefix = repository_rule(
    implementation = _toolchain_prefix_impl,
    environ = ["SHARDWRIGHT_TOOLCHAIN"],
)
