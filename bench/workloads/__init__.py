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

_FAMILIES = [
    *(module.workload for module in (indexing, stacking, pooling, segments)),
    *(module.workload for module in (resampling, max_pools, losses)),
    *(module.everyday for module in (language, recommendation, graphs, vision, small)),
    copies.workload,
    copies.rolls_and_pads,
    small.workload,
    sizes.workload,
]
WORKLOADS = [workload for family in _FAMILIES for workload in family.workloads]
