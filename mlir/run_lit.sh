#!/usr/bin/env bash
# usage: run_lit.sh PACKAGE TOOL...   (see lit.bzl)
set -euo pipefail
package=$1
shift
PATH="$SHARDWRIGHT_TOOLCHAIN/bin:$SHARDWRIGHT_TOOLCHAIN/libexec/llvm:$PATH"
for tool in "$@"; do
  PATH="$PWD/$(dirname "$tool"):$PATH"
done
exec lit --succinct --verbose --no-progress-bar "$package"
