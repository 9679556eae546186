"""The table. Importing a family's module adds its rows."""

from differential.row import ROWS
from differential.rows import copies, indexing, layers, pooling, preconditions, segments, stacking

__all__ = [
    "ROWS",
    "copies",
    "indexing",
    "layers",
    "pooling",
    "preconditions",
    "segments",
    "stacking",
]
