"""The package's one exception."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """A refusal by the importer, the compiler or the runtime. The message names the cause."""


def suggest_spelling(word: object, names: Iterable[str]) -> str:
    """The end of an error's message: "; did you mean 'x'?", or nothing."""
    nearest = difflib.get_close_matches(str(word), names, n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""
