"""Replaces a library's functions for the time of a trace."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any
from unittest import mock


def replacing(
    owner: object, name: str, ours: Callable[..., Any]
) -> contextlib.AbstractContextManager[object]:
    """Only for the thread that calls this. The others still get the library's function."""
    theirs, thread = getattr(owner, name), threading.get_ident()

    def choose(*args: Any, **kwargs: Any) -> Any:
        return (ours if threading.get_ident() == thread else theirs)(*args, **kwargs)

    return mock.patch.object(owner, name, choose)
