#!/usr/bin/env bash
# Installs Debian's MLIR 22, CMake and g++, with which tests/embed builds the core without conda.
set -euo pipefail
packages=(cmake g++ libmlir-22-dev llvm-22-dev mlir-22-tools ninja-build)

installed=$(dpkg-query --show --showformat='${db:Status-Status}\n' "${packages[@]}" 2>/dev/null || true)
(($(grep -cx installed <<<"$installed") == ${#packages[@]})) && exit

if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
  echo "./dev: these tests need Debian's packages; as root, run: apt-get install ${packages[*]}" >&2
  exit 1
fi
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${packages[@]}"
