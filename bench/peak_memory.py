"""The most memory that this process has had."""

import re
from pathlib import Path


def read_peak_bytes() -> int:
    # getrusage() would also count what the parent process had when it started this one.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
