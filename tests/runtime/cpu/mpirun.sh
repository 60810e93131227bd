#!/usr/bin/env bash
# Runs a command as four MPI processes, on a machine with any number of cores.
set -euo pipefail
export PATH=$SHARDWRIGHT_TOOLCHAIN/bin:$PATH HOME=$TEST_TMPDIR
# The processes would all write the same file.
unset XML_OUTPUT_FILE TEST_PREMATURE_EXIT_FILE
flags=(--oversubscribe)
if ((EUID == 0)); then flags+=(--allow-run-as-root); fi
exec mpirun "${flags[@]}" -n 4 "$@"
