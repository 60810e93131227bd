"""usage: fetch_micromamba.py FOLDER

Installs micromamba from conda-forge as FOLDER/prefix/bin/micromamba. Runs on the system's Python.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def fetch(folder: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        ["micromamba=2"],
        gateway=rattler.Gateway(cache_dir=folder / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder / "prefix", cache_dir=folder / "packages")


asyncio.run(fetch(Path(sys.argv[1])))
