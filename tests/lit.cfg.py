"""lit's configuration for every folder of `.mlir` and `.test` files."""

# ruff: noqa: F821  (lit defines `config`)

import os
import tempfile

import lit.formats

config.name = "shardwright"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.environ.get("TEST_TMPDIR") or tempfile.mkdtemp()
config.environment["PATH"] = os.environ["PATH"]
