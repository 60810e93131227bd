"""Writes a folder that checks and times the CUDA back end on a machine with a GPU."""

import argparse
import lzma
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from run import ARCHIVE

ROOT = Path(__file__).resolve().parents[2]
LIMIT_BYTES = 55 * 2**20

# These keep their places, so the tests find their files as in the checkout.
SOURCES = (
    "bench/gpu_kit",
    "examples",
    "pyproject.toml",
    "python/shardwright",
    "tests/passes/codegen/cpu",
    "tests/python",
)
PROGRAMS = ("bench/gpu_kit/nccl_probe", "tests/runtime/cuda/gpu_conformance")

# The default preset takes five times as long.
COMPRESSION = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 1}]


def without_caches(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    name = Path(member.name).name
    return None if name == "__pycache__" or name.startswith(".") else member


def write_archive(path: Path) -> None:
    with tempfile.TemporaryDirectory() as native:
        programs = [ROOT / ".out/bin" / program for program in PROGRAMS]
        packager = [sys.executable, ROOT / "build/install/package.py"]
        subprocess.run([*packager, native, *programs], check=True)
        with (
            lzma.open(path, "wb", filters=COMPRESSION) as stream,
            tarfile.open(fileobj=stream, mode="w") as archive,
        ):
            for source in SOURCES:
                archive.add(ROOT / source, source, filter=without_caches)
            archive.add(native, "python/shardwright")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-kit", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / ".out" / "gpu-kit")
    folder = parser.parse_args().folder.absolute()
    if folder.exists() and not (folder / ARCHIVE).exists():
        sys.exit(f"{folder} exists and is not a GPU kit; name another folder")

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        kit = Path(staging, "kit")
        kit.mkdir()
        shutil.copy(Path(__file__).with_name("run.py"), kit)
        write_archive(kit / ARCHIVE)
        size = sum(path.stat().st_size for path in kit.iterdir())
        if size > LIMIT_BYTES:
            sys.exit(f"the kit takes {size / 2**20:.1f} MiB, over {LIMIT_BYTES // 2**20}")
        if folder.exists():
            folder.rename(Path(staging, "previous"))
        kit.rename(folder)
    print(f"Wrote {folder} ({size / 2**20:.1f} MiB). On the GPU machine: python3 FOLDER/run.py")


if __name__ == "__main__":
    main()
