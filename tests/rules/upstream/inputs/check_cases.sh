#!/usr/bin/env bash
# usage: check_cases.sh CASES SCRATCH
#
# Partitions each case of the file, after prelude.mlir, and runs it against the unsharded one. The
# case's CHECK lines see the partitioned program, then the collectives and values of the run. A
# dynamic dimension runs with the size 3.
set -euo pipefail
split-file "$1" "$2"
make_static() { sed 's/?x/3x/g; s/-9223372036854775808/3/g'; }
for case in "$2"/*.mlir; do
  echo "$case" >&2
  cat "$(dirname "$0")/prelude.mlir" "$case" >"$case.model"
  spmd-opt --spmd-pipeline=strict "$case.model" -o "$case.out"
  make_static <"$case.out" >"$case.partitioned"
  make_static <"$case.model" |
    spmd-check - --partitioned "$case.partitioned" --print collectives,values >>"$case.out"
  FileCheck "$case" <"$case.out"
done
