"""Keeps Python's garbage collector from walking the whole heap again and again during an import."""

import contextlib
import gc
import threading
from collections.abc import Iterator

_NEVER = 2**30


@contextlib.contextmanager
def deferring_full_collections() -> Iterator[None]:
    """A graph stays alive while it grows, so they would find little. Young garbage is still freed.

    The setting is the whole process's, so it is left alone if there are other threads.
    """
    if threading.active_count() > 1:
        yield
        return
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(*gc.get_threshold()[:2], old)
