load("//mlir:cc.bzl", "pass_library")

package(default_visibility = ["//:above_passes"])

pass_library(
    name = "to_core",
    group = "ToCore",
    deps = [
        "//dialects/nn",
        "//dialects/spmd",
        "//passes/sharding",
    ],
)
