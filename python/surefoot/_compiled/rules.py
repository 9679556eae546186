"""Ops that have a rule in front of stock's kernel in eager code, and that Inductor computes itself.

The same rule runs on the argument that it is about, and the op then gets the checked copy.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from .._library import ops
from .._torch_internals import Overload, parameters_of
from .sites import traced_site

aten = torch.ops.aten


class Ruled(NamedTuple):
    name: str  # of the argument that is checked
    size: str = ""  # of a number that the rule needs too


RULED: dict[Overload, Ruled] = {
    aten._jagged_to_padded_dense_forward.default: Ruled("offsets"),
    aten._padded_dense_to_jagged_forward.default: Ruled("offsets", "total_L"),
    aten.bernoulli.default: Ruled("self"),
    aten.multi_margin_loss.default: Ruled("target"),
    aten.multilabel_margin_loss_forward.default: Ruled("target"),
    aten.repeat_interleave.Tensor: Ruled("repeats", "output_size"),
}


def with_checked_argument(op: Overload, args: Any, kwargs: Any, check: Callable[..., Any]) -> Any:
    """The op's positional arguments. `check` calls `_check_argument` with the user's line."""
    (name, size), names = RULED[op], list(parameters_of(op))
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    is_list = isinstance(given[name], list | tuple)
    if is_list and len(given[name]) != 1:  # Inductor leaves several levels to the eager op
        return args
    safe = check(
        given[name][0] if is_list else given[name], name, op.name(), args[0], size, given.get(size)
    )
    position = names.index(name)
    return (*args[:position], [safe] if is_list else safe, *args[position + 1 :])


def _check(*arguments: Any) -> Any:
    return ops._check_argument(*arguments, *traced_site())


def _decompose(op: Overload, stock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    checked = with_checked_argument(op, args, kwargs, _check) if args[0].is_cuda else args
    return stock(*checked, **kwargs)


def with_rules(table: dict[Any, Any]) -> dict[Any, Any]:
    """For a table of decompositions."""
    return table | {op: partial(_decompose, op, table[op]) for op in RULED if op in table}
