"""What the benchmark runs for each model."""

import functools
from collections.abc import Sequence

from bench.records import Record
from bench.sides import LIGER, Side, has_liger
from bench.steps.census import take_census
from bench.steps.models import MODELS
from bench.steps.timing import time_step

FULL_SCALE = 32


def measure_step(name: str, sides: Sequence[Side], record: Record, samples: int) -> None:
    """A census is always of the whole batch. A lower scale lets a timed step fit a small card."""
    build, batch, unit = MODELS[name]
    if is_timed := record.method == "timed":
        batch = max(batch * record.scale // FULL_SCALE, 1)
    record.inputs, build_model = f"{batch:,} {unit}", functools.partial(build, batch)
    if is_timed:
        at_hand = [side for side in sides if side is not LIGER or has_liger()]
        time_step(build_model, at_hand, record, samples)
    else:
        take_census(build_model, sides, record)
