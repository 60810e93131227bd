"""Builds the native libraries, and puts them into the Python package's wheel."""

import os
import subprocess
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED = ("libshardwright_compiler.so", "libshardwright_runtime.so", "shardwright")


class NativeLibraries(BuildHookInterface):
    def initialize(self, version, build_data):
        self.prefix = tempfile.TemporaryDirectory()
        # pip deletes its clone, and Bazel's server and outputs would outlive it.
        fresh = version != "editable" and not Path(self.root, ".out").exists()
        try:
            if version == "editable":
                return self.dev("build")
            self.dev("install", self.prefix.name)
        finally:
            if fresh:
                self.dev("bazel", "clean", "--expunge")
        for name in SHIPPED:
            build_data["force_include"][f"{self.prefix.name}/lib/{name}"] = (
                f"shardwright/lib/{name}"
            )
        build_data.update(pure_python=False, tag="py3-none-linux_x86_64")

    def finalize(self, version, build_data, artifact_path):
        self.prefix.cleanup()

    def dev(self, *arguments):
        # The toolchain's Python must not see pip's build environment.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([Path(self.root, "dev"), *arguments], env=environment, check=True)
