#!/usr/bin/env bash
# usage: install.sh ENVIRONMENT.yml CACHE
#
# Makes CACHE/toolchain hold the packages of ENVIRONMENT.yml, without root. The prefix is whole
# exactly when it has its stamp, the list of what was asked for; a prefix without one is the remains
# of an interrupted run and is made again, from the packages already downloaded.
set -euo pipefail
environment=$1 cache=$2
prefix=$cache/toolchain
stamp=$prefix/.shardwright-packages

mapfile -t packages < <(tr -d '\r' <"$environment" | sed -n '/^dependencies:/,$ s/^ *- *\([^ #]*\).*/\1/p')

is_current() {
  [[ -f $stamp ]] && ! grep -qvxFf "$stamp" < <(printf '%s\n' "${packages[@]}")
}

fail() {
  echo "./dev: $1" >&2
  exit 1
}

# Gets micromamba from conda-forge through py-rattler, a conda client that pip can install.
fetch_micromamba() {
  local scratch=$cache/installer.partial
  echo "Found no micromamba, mamba or conda; fetching micromamba."
  rm -rf "$scratch"
  if python3 -m pip --version &>/dev/null; then
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --only-binary=:all: --target "$scratch/python" py-rattler || return
  else
    python3 -m venv "$scratch/venv" || return
    "$scratch/venv/bin/pip" install --quiet --only-binary=:all: --target "$scratch/python" py-rattler || return
  fi
  PYTHONPATH=$scratch/python python3 "$(dirname "$0")/fetch_micromamba.py" "$scratch" || return
  mv "$scratch/prefix/bin/micromamba" "$cache/micromamba"
  rm -rf "$scratch"
}

choose_installer() {
  for installer in micromamba mamba conda "$cache/micromamba"; do
    command -v "$installer" >/dev/null && return
  done
  fetch_micromamba ||
    fail "could not fetch an installer, which takes the network and python3 with pip; putting micromamba, mamba or conda on PATH works too"
}

run_installer() {
  # Left to itself, the installer that we fetched would keep its downloads in the home folder.
  [[ $installer != "$cache/micromamba" ]] || export MAMBA_ROOT_PREFIX=$cache/mamba
  "$installer" "$@" --yes --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}" ||
    fail "could not install the toolchain; running the same command again resumes"
}

installed_builds() {
  find "$prefix/conda-meta" -name '*.json' | sort
}

update() {
  echo "Updating the toolchain in $prefix."
  # The steps that usually fail, solving and downloading, come while the old toolchain is whole.
  run_installer install --download-only
  local before
  before=$(installed_builds)
  rm "$stamp"
  run_installer install
  [[ -z $(comm -23 <(echo "$before") <(installed_builds)) ]] || forget_builds
}

# Bazel does not see the prefix's headers and compilers change, so its results must go with them.
forget_builds() {
  [[ ! -d $prefix/share/bazel ]] || chmod -R u+w "$prefix/share/bazel"
  rm -rf "$cache/bazel" "$prefix/share/bazel"/[0-9a-f][0-9a-f][0-9a-f]?????????????????????????????
}

create() {
  echo "Installing the toolchain in $prefix: 2 GB to download, 7 GB on disk."
  forget_builds
  rm -rf "$prefix"
  run_installer create
}

is_current && exit
exec >&2
[[ $(uname -sm) == "Linux x86_64" ]] || fail "the toolchain needs Linux on x86-64, and this is $(uname -sm)"
[[ $cache != *[[:space:]]* ]] || fail "the toolchain cannot live in '$cache'; set SHARDWRIGHT_CACHE to a path without spaces"
mkdir -p "$cache"
exec 9>"$cache/install.lock"
flock --nonblock 9 || { echo "Waiting for another ./dev to install the toolchain." && flock 9; }
is_current && exit

choose_installer
if [[ -f $stamp ]]; then update; else create; fi
printf '%s\n' "${packages[@]}" >"$stamp.partial"
mv "$stamp.partial" "$stamp"
# The downloads of the installer that we fetched serve only to resume, and take another 2 GB.
rm -rf "$cache/mamba"
