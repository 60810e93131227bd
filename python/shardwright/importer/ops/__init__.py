"""The meaning of ATen ops in nn ops, one module per kind. Importing them fills the table."""

from shardwright.importer.ops import (  # noqa: F401
    caches,
    clamp,
    creation,
    ctc,
    distributions,
    elementwise,
    indexing,
    interpolation,
    layers,
    layout,
    ordering,
    piecewise,
    pooling,
    products,
    reductions,
    scans,
    scatters,
    special,
    views,
    windows,
)
from shardwright.importer.ops.table import TRANSLATIONS, WRITE_BACKS, Result

__all__ = ["TRANSLATIONS", "WRITE_BACKS", "Result"]
