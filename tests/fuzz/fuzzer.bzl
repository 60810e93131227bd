"""libFuzzer targets."""

load("//build:cc.bzl", "sw_cc_library")
load("//mlir:cc.bzl", "mlir_library")

def fuzzer(name, deps, uses_mlir = True):
    """A fuzzer from `<name>.cc`. As a test, it runs once on each file in `seeds/<name>`.

    Args:
      name: the fuzzer.
      deps: what it calls.
      uses_mlir: whether it fuzzes the compiler, and not the runtime.
    """
    (mlir_library if uses_mlir else sw_cc_library)(
        name = name + "_entry",
        srcs = [name + ".cc"],
        deps = deps + ([":harness"] if uses_mlir else []),
        alwayslink = True,
        testonly = True,
    )
    seeds = native.glob(["seeds/%s/*" % name])
    native.cc_test(
        name = name,
        args = ["$(rootpath %s)" % seed for seed in seeds],
        data = seeds,
        linkopts = ["-fsanitize=fuzzer"],
        deps = [name + "_entry"],
    )
