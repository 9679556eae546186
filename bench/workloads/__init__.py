"""Every workload. A file has one family, or one field's share of the everyday calls."""

from bench.workloads import (
    copies,
    graphs,
    indexing,
    language,
    losses,
    max_pools,
    pooling,
    recommendation,
    resampling,
    segments,
    sizes,
    small,
    stacking,
    vision,
)

# In order of worth, for a run that is cut off.
_FAMILIES = [
    *(module.workload for module in (losses, resampling, max_pools, copies)),
    copies.rolls_and_pads,
    *(module.workload for module in (indexing, stacking, pooling, segments)),
    *(module.everyday for module in (language, recommendation, graphs, vision, small)),
    small.workload,
    sizes.workload,
]
WORKLOADS = [workload for family in _FAMILIES for workload in family.workloads]
