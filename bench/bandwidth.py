"""Reads memory as fast as the cores can."""

import ctypes
import mmap
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch


def reader(size: int, passes: int, folder: Path) -> Callable[[], object]:
    """Reads `size` bytes in huge pages, `passes` times over, on as many threads as PyTorch has."""
    source, library = Path(__file__).with_name("read_memory.c"), folder / "read_memory.so"
    flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-shared", "-nostdlib"]
    subprocess.run([os.environ["CC"], *flags, source, "-o", library], check=True)
    read = ctypes.CDLL(str(library)).read_memory
    read.argtypes = ctypes.c_void_p, ctypes.c_size_t

    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    parts = torch.frombuffer(memory, dtype=torch.int64).fill_(1).chunk(torch.get_num_threads())

    def read_part(part: torch.Tensor) -> None:
        for _ in range(passes):
            read(part.data_ptr(), len(part))

    def read_all() -> None:
        with ThreadPoolExecutor(len(parts)) as threads:
            list(threads.map(read_part, parts))

    return read_all
