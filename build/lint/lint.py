"""`./dev format` and `./dev lint`."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]

CPP = ("*.cc", "*.h", "*.c", "*.cu", "*.cuh")
STARLARK = ("BUILD", "WORKSPACE", "*.bzl", "*.bazel", "*.BUILD")
PYTHON = ("*.py",)

# Bazel 7 has the C++ and shell rules built in, and the build does not download their successors.
BUILDIFIER = (
    "buildifier -warnings=-native-cc-binary,-native-cc-common,-native-cc-info,"
    "-native-cc-library,-native-cc-test,-native-sh-binary,-native-sh-test"
)
CLANG_TIDY = (
    "./dev bazel build --keep_going --show_result=0 --output_groups=clang_tidy "
    "--aspects=//build/lint:clang_tidy.bzl%clang_tidy"
)


class Step(NamedTuple):
    name: str
    command: str
    operands: list[str]


def sources(folders: list[Path]) -> list[Path]:
    """The files under `folders`, except in hidden folders, where builds put their outputs."""
    found: list[Path] = []
    for folder in folders:
        for parent, subfolders, files in folder.walk():
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            found += [parent / name for name in files]
    return sorted(found)


def matching(files: list[Path], patterns: tuple[str, ...]) -> list[str]:
    return [str(file) for file in files if any(map(file.match, patterns))]


def format_steps(files: list[Path]) -> list[Step]:
    return [
        Step("clang-format", "clang-format -i", matching(files, CPP)),
        Step("buildifier", f"{BUILDIFIER} -lint=fix", matching(files, STARLARK)),
        Step("ruff check", "ruff check --quiet --select=I --fix", matching(files, PYTHON)),
        Step("ruff format", "ruff format --quiet", matching(files, PYTHON)),
    ]


def lint_steps(files: list[Path]) -> list[Step]:
    typed = [file for file in files if file.is_relative_to("python") or file.match("lint/lint.py")]
    packages = [f"//{'/'.join(file.parent.parts)}:all" for file in files if file.name == "BUILD"]
    return [
        Step("clang-format", "clang-format --dry-run -Werror", matching(files, CPP)),
        Step("buildifier", f"{BUILDIFIER} -mode=check -lint=warn", matching(files, STARLARK)),
        Step("ruff check", "ruff check --quiet", matching(files, PYTHON)),
        Step("ruff format", "ruff format --quiet --check", matching(files, PYTHON)),
        Step("mypy", "mypy --no-error-summary", matching(typed, PYTHON)),
        Step("clang-tidy", CLANG_TIDY, packages),
    ]


def passes(step: Step) -> bool:
    if not step.operands:
        return True
    print(f"== {step.name}", flush=True)
    return subprocess.run(step.command.split() + step.operands, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev")
    parser.add_argument("command", choices=["format", "lint"])
    parser.add_argument("--all", action="store_true", help="the whole tree, which is the default")
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    options = parser.parse_intermixed_args()

    folders = [ROOT] if options.all or not options.folders else options.folders
    for folder in folders:
        if not folder.is_dir() or not folder.resolve().is_relative_to(ROOT):
            parser.error(f"'{folder}' is not a folder of this checkout")
    folders = [folder.resolve().relative_to(ROOT) for folder in folders]
    os.chdir(ROOT)

    steps = format_steps if options.command == "format" else lint_steps
    failed = [step.name for step in steps(sources(folders)) if not passes(step)]
    if failed:
        sys.exit(f"./dev {options.command}: {', '.join(failed)} failed")


if __name__ == "__main__":
    main()
