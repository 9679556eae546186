"""The table. Importing a family's module adds its rows."""

from differential.row import ROWS
from differential.rows import copies, indexing, layers, losses, max_pools, pooling, preconditions, resampling, segments, stacking

__all__ = ["ROWS", "copies", "indexing", "layers", "losses", "max_pools", "pooling", "preconditions", "resampling", "segments", "stacking"]
