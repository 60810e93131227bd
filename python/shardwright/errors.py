"""The package's one exception."""


class Error(Exception):
    """A refusal by the importer, the compiler or the runtime. The message names the cause."""
