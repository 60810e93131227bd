"""`./dev install`: copies the built product, and what it needs of the toolchain, to a prefix."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLCHAIN = Path(os.environ["SHARDWRIGHT_TOOLCHAIN"]).resolve()

# Where the binaries look first; see build/cc.bzl. It is apart so as to shadow nothing.
PRIVATE = Path("lib/shardwright")

# The definitions that another dialect's may include.
DEFINITIONS = ("dialects/spmd/*.td", "rules/**/*.td")

# oneDNN needs a newer C++ library than the system's, which the host program may have loaded under
# the usual name. So its copy asks for ours by another name of the same length.
CXX_LIBRARY, CXX_ALIAS = "libstdc++.so.6", "libstdc++.sw.6"
ONEDNN = PRIVATE / "lib/libdnnl.so.3"

# Second names of private libraries, which ldd does not list.
LINKS = {PRIVATE / "lib" / CXX_ALIAS: CXX_LIBRARY, PRIVATE / "lib/libgomp.so.1": "libomp.so"}

Files = dict[Path, Path]


def built_files() -> Files:
    binaries = (ROOT / ".out/bin").resolve()
    listing = json.loads((binaries / "build/install/contents.json").read_text())
    execution_root = binaries.parents[2]
    return {
        Path(place): (execution_root if path.startswith("bazel-out/") else ROOT) / path
        for place, path in listing.items()
    }


def toolchain_files(binaries: Iterable[Path]) -> Files:
    """The linker of CPU kernels, and the shared libraries that it and `binaries` load."""
    linker = TOOLCHAIN / "bin/ld.lld"
    files = {PRIVATE / "bin/ld.lld": linker}
    loaded = subprocess.check_output(["ldd", linker, *binaries], text=True)
    for name, path in re.findall(r"(\S+) => (/\S+)", loaded):
        if Path(path).resolve().is_relative_to(TOOLCHAIN):
            files[PRIVATE / "lib" / name] = Path(path)
    return files


def install(files: Files, prefix: Path) -> None:
    """Replaces no file until all are copied, and none in place, since it may be running."""
    staged: Files = {}
    try:
        for place in [*files, *LINKS]:
            target = prefix / place
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[target] = target.with_name(f".{target.name}.partial")
            write(place, files, staged[target])
        for target, copy in staged.items():
            copy.replace(target)
    finally:
        for copy in staged.values():
            copy.unlink(missing_ok=True)


def write(place: Path, files: Files, copy: Path) -> None:
    copy.unlink(missing_ok=True)
    if place in LINKS:
        copy.symlink_to(LINKS[place])
        return
    if place == ONEDNN:
        copy.write_bytes(
            files[place].read_bytes().replace(CXX_LIBRARY.encode(), CXX_ALIAS.encode())
        )
    else:
        shutil.copyfile(files[place], copy)
    copy.chmod(0o644 if is_data(place) else 0o755)


def is_data(place: Path) -> bool:
    return place.parts[0] == "include" or place.suffix == ".a"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev install")
    parser.add_argument("prefix", type=Path, metavar="PREFIX")
    prefix = parser.parse_args().prefix

    files = built_files()
    files |= toolchain_files(source for place, source in files.items() if not is_data(place))
    for pattern in DEFINITIONS:
        for source in ROOT.glob(pattern):
            files["include/shardwright" / source.relative_to(ROOT)] = source
    try:
        install(files, prefix)
    except OSError as error:
        sys.exit(f"./dev install: {error}")
    print(f"Installed {len(files)} files in {prefix.resolve()}.")


if __name__ == "__main__":
    main()
