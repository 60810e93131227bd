workspace(name = "shardwright")

load("//build/toolchain:offline.bzl", "offline_rule_sets")
load("//build/toolchain:prefix.bzl", "toolchain_prefix")

offline_rule_sets()

toolchain_prefix(name = "toolchain")
