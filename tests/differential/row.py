"""What the table says about one op."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import torch

ROWS = {}


class Route(Enum):
    """What `surefoot.stats()` must show for a call."""

    OURS = auto()
    STOCK = auto()  # stock's kernel, behind a check
    PASSED_ON = auto()  # nothing


@dataclass
class Row:
    # From a Draw to the arguments, in the order of the schema.
    arguments: Callable
    # The functional, in-place and out= forms.
    overloads: tuple
    # The right results, from the arguments. By default the first overload computes them.
    reference: Callable | None = None
    # Takes an overload and the arguments, if the op needs more than a plain call.
    call: Callable | None = None
    # If the op computes nothing, the reference keeps the dtype, and the results must equal it.
    moves_only: bool = False
    # For writes that may race: from a tensor that numbers the target's elements and the other
    # arguments, to the number that each value is written to, and the values.
    rivals: Callable | None = None
    # Of the floating results, if no argument has it.
    dtype: torch.dtype | None = None
    # From the arguments, what a bad index acts as until its error is raised.
    stand_in: Callable = lambda *arguments: 0
    # The results with that stand-in, if `reference` would not give them.
    late_reference: Callable | None = None
    # Whether it may sort even when it need not be deterministic.
    sorts: bool = False
    # The error allowed beyond one rounding, in the accumulator's epsilons of the largest result.
    slack: float = 16
    # The device on which stock gives a new result the strides that ours must have.
    strides_as_on: str | None = "cpu"
    route: Route = Route.OURS
    reaches: str | None = None  # its name in stats(), if that is not the overload's
    has_cpu_kernel: bool = False
    # Whether a stock kernel may run beside ours, such as a copy that makes an index contiguous.
    uses_stock_kernels: bool = False
    # Of the usual number of cases, for a row whose kernel several others share.
    share: float = 1

    def is_ours_only(self):
        return self.route is Route.OURS and not self.uses_stock_kernels


def row(*overloads, **options):
    """Adds the decorated function to the table, as the arguments of a row that takes its name."""

    def add(arguments):
        assert arguments.__name__ not in ROWS
        ROWS[arguments.__name__] = Row(arguments, overloads, **options)
        return arguments

    return add
