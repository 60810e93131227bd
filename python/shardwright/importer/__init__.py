"""Imports a PyTorch module as a function of the nn dialect.

trace.py exports the module, translate.py walks the graph, ops/ has the meaning of each ATen op,
and builder.py writes the text.
"""

from shardwright.importer.model import Model, import_module

__all__ = ["Model", "import_module"]
