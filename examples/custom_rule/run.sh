#!/usr/bin/env bash
# The tutorial's commands, on a copy of this folder: ./dev exec examples/custom_rule/run.sh
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root"/examples/custom_rule/* "$root"/runtime/capi/kernel.h .
cp "$root"/.out/bin/examples/custom_rule/acme.so .
set -x

spmd-opt model.mlir --rules snake.rules --spmd-annotate=plan=plan.yaml --spmd-pipeline

spmd-check rules samples.mlir --rules snake.rules --rules snake_code.rules

if spmd-check rules samples.mlir --rules wrong.rules --rules snake_code.rules; then
  exit 1
fi

clang -O2 -shared -fPIC snake.c -lm -o libsnake.so
spmd-check rules samples.mlir --rules snake.rules --rules snake_code.rules --target cpu
spmd-check model.mlir --plan plan.yaml --rules snake.rules --target cpu --steps 3

python make_data.py
spmd-compile model.mlir --plan plan.yaml --rules snake.rules --target cpu -o bundle
spmd-run bundle --weights weights.safetensors --inputs batch.safetensors --steps 300

spmd-check rules samples.mlir --plugin acme.so --rules snake_code.rules --target cpu
spmd-compile model.mlir --plan plan.yaml --plugin acme.so --target cpu -o bundle
spmd-run bundle --weights weights.safetensors --inputs batch.safetensors --steps 300

python train.py
