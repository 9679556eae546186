"""The table. Importing a family's module adds its rows."""

from differential.row import ROWS
from differential.rows import indexing, layers, pooling, preconditions, segments, stacking

__all__ = ["ROWS", "indexing", "layers", "pooling", "preconditions", "segments", "stacking"]
