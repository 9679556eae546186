"""Checks each index of a graph of ATen ops, which holds both the forward and the backward pass.

A distinct index gets one opaque check, whose verdict all of its uses depend on. Whatever else
is added is pointwise, and fuses into the kernels that were there.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node

from .._library import ops
from .audit import original_of, runs_eagerly
from .checks import MAKES_NEW_TENSOR
from .ranges import argument, extent, is_at_most, origin, provably_fits, value_of
from .rules import RULED, with_checked_argument
from .sites import Role, site_of

aten = torch.ops.aten

# By the name of the op that the user called. In any other, an index must not be negative.
_WRAPPING = {
    "index",
    "index_fill",
    "index_put",
    "_index_put_impl",
    "put",
    "take",
    "_unsafe_index",
    "_unsafe_index_put",
}
_ROLES = {"embedding": Role.TOKEN, "put": Role.FLAT_INDEX, "take": Role.FLAT_INDEX}
# Decompositions use the unsafe ops for indices of their own making, but these pass on the user's.
_UNSAFE_FOR_USERS = {
    "embedding_dense_backward",
    "max_unpool2d",
    "max_unpool3d",
    "_unsafe_index",
    "_unsafe_index_put",
}
_TESTS = aten.eq.Scalar, aten.ne.Scalar
_INHERITED = "ac_graph_id", "original_aten", "partitioner_tag", "recompute", "seq_nr", "stack_trace"


@dataclass
class _Rule:
    size: Any  # an int, or the node of one
    wraps: bool
    ignored: int | None = None

    def implies(self, other: "_Rule") -> bool:
        is_within = is_at_most(value_of(self.size), value_of(other.size))
        return is_within and self.wraps <= other.wraps and self.ignored == other.ignored


_Checks = dict[Node, list[tuple[_Rule, Node]]]  # each index's rules, with their verdicts


@dataclass
class _Use:
    """One index of one op."""

    is_inside: Node  # for each entry
    verdict: Node | None  # for all of them. None in a backward pass whose forward pass has it.


def _is_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def _is_index(index: Node) -> bool:
    """A mask makes Inductor call the eager op, which checks the indices beside it."""
    return value_of(index).dtype in (torch.int32, torch.int64)


def _is_compared_with_0(index: Node) -> bool:
    return any(user.target in _TESTS and user.args[1] == 0 for user in index.users)


class _Access:
    """Rewrites one read or write. Nodes go in wherever the graph is inserting."""

    def __init__(self, node: Any, checks: _Checks):
        self.node, self.indexed, self.checks = node, node.args[0], checks
        self.op = original_of(node).name().partition(".")[0]
        self.name = self.op.removeprefix("aten::").removesuffix("_")
        self.is_loss = self.name.startswith("nll_loss")
        self.is_unpool = self.name.startswith("max_unpool")
        self.is_new = self.is_unpool or MAKES_NEW_TENSOR in node.meta.get("custom", {})

    def call(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        new: Node = self.node.graph.call_function(target, args, kwargs)
        new.meta.update({key: self.node.meta[key] for key in _INHERITED if key in self.node.meta})
        values, named_values = torch.fx.node.map_arg((args, kwargs), value_of)
        with value_of(self.indexed).fake_mode:
            new.meta["val"] = target(*values, **named_values)
        return new

    def size(self, tensor: Node, dim: int) -> Any:
        size = extent(tensor, dim)
        return size if isinstance(size, int) else self.call(aten.sym_size.int, tensor, dim)

    def where(self, condition: Node, tensor: Node, otherwise: float) -> Node:
        like = {"dtype": value_of(tensor).dtype, "device": value_of(condition).device}
        constant = self.call(aten.full.default, [], otherwise, **like)
        return self.call(aten.where.self, condition, tensor, constant)

    def both(self, conditions: list[Node]) -> Node:
        return functools.reduce(functools.partial(self.call, aten.logical_and.default), conditions)

    def inside(self, index: Node, size: Any, wraps: bool = False) -> Node:
        lifted = self.call(aten.add.Tensor, index, size) if wraps else index
        return self.both(
            [self.call(aten.ge.Scalar, lifted, 0), self.call(aten.lt.Scalar, index, size)]
        )

    def mend(self, user: Node, size: Any, stand_in: int) -> None:
        """Gives an earlier or a later node `stand_in` for each bad entry of its first argument."""
        access = _Access(user, self.checks)
        with user.graph.inserting_before(user):
            is_inside = access.inside(access.indexed, size)
            user.update_arg(0, access.where(is_inside, access.indexed, stand_in))

    def rule_of(self, index: Any, size: Any) -> tuple[Node, _Rule]:
        """What the user gave, from which a decomposition may have made `index`, and its rule."""
        made = origin(index)
        if self.is_loss and made.target is aten.where.self:
            is_counted, labels, _ = made.args  # where(labels != ignore_index, labels, 0)
            return labels, _Rule(size, False, is_counted.args[1])
        if self.is_unpool and made.target is aten.add.Tensor:
            positions, starts = made.args  # positions + plane * its size
            self.mend(made, plane := origin(starts).args[1], 0)
            return positions, _Rule(plane, False)
        return index, _Rule(size, self.name in _WRAPPING)

    def check(self, subject: Node, dim: int, rule: _Rule) -> Node | None:
        """The verdict of a check that is at least as strict, made now if there is none."""
        earlier = self.checks.setdefault(origin(subject), [])
        for other, verdict in earlier:
            if other.implies(rule):
                return None if _is_backward(self.node) > _is_backward(verdict) else verdict

        indexed = value_of(self.indexed)
        sizes = [self.size(self.indexed, d) for d in range(indexed.dim())]
        role = Role.LABEL if self.is_loss else _ROLES.get(self.name, Role.INDEX)
        about = self.op, indexed.dtype, sizes, dim, rule.size, rule.wraps, int(role), rule.ignored
        verdict = self.call(ops._check_compiled.default, subject, *about, *site_of(self.node))
        verdict.meta.pop("recompute", None)  # checkpointing saves it, and does not check again
        earlier.append((rule, verdict))
        return verdict

    def fits(self, dim: int, index: Node) -> bool:
        return provably_fits(index, extent(self.indexed, dim), self.name in _WRAPPING)

    def on_device(self, index: Node) -> Node:
        """By `copy`, through which Inductor moves a range that was made on the host."""
        if (value := value_of(index)).is_cuda:
            return index
        sizes = [self.size(index, d) for d in range(value.dim())]
        like = {"dtype": value.dtype, "device": value_of(self.indexed).device}
        return self.call(aten.copy.default, self.call(aten.full.default, sizes, 0, **like), index)

    def use(self, dim: int, index: Node) -> _Use | None:
        """None if the index cannot be bad."""
        wraps, dim = self.name in _WRAPPING, dim % max(value_of(self.indexed).dim(), 1)
        if self.fits(dim, index):
            return None
        size = self.size(self.indexed, dim)
        is_inside = self.inside(index, size, wraps)
        if _is_backward(self.node) and self.name.endswith("backward"):
            return _Use(is_inside, None)  # of an op whose forward pass has the check
        subject, rule = self.rule_of(index, size)
        verdict = self.check(subject, dim, rule)
        if verdict and rule.ignored is not None:
            self.ignore_bad_labels(subject, dim, rule.ignored, verdict)
        return _Use(is_inside, verdict)

    def ignore_bad_labels(self, labels: Node, dim: int, ignored: int, verdict: Node) -> None:
        """Each test for `ignore_index` takes a bad label for it, and a mean of no labels is 0."""
        node, classes = self.indexed, None
        while (node := node.next).op != "output":
            is_test = node.target in _TESTS and node.args[1] == ignored
            if is_test and origin(node.args[0]) is origin(labels):
                with node.graph.inserting_before(node):
                    classes = classes or self.size(self.indexed, dim)
                self.mend(node, classes, ignored)
            elif node.target is aten.div.Tensor and node > verdict and self.is_mean(node):
                with node.graph.inserting_before(node):
                    stays = self.call(aten.logical_or.default, verdict, count := node.args[1])
                    node.update_arg(1, self.where(stays, count, 1))

    def is_mean(self, division: Node) -> bool:
        """Whether it may be this loss's division by the number of its labels."""
        count = value_of(division.args[1])
        is_scalar = isinstance(count, torch.Tensor) and count.is_cuda and not count.dim()
        is_here = division.meta.get("stack_trace") == self.node.meta.get("stack_trace")
        return is_scalar and is_here and not _is_backward(division)

    def stand_in(self, index: Node, use: _Use) -> Node:
        """0 for each bad entry. It depends on the verdict so that the check runs first."""
        usable = use.is_inside
        if use.verdict:
            usable = self.call(aten.logical_or.default, usable, use.verdict)
        return self.where(usable, index, 0)

    def stand_ins(self, indices: list[Any], uses: dict[int, _Use]) -> list[Any]:
        return [self.stand_in(i, uses[d]) if d in uses else i for d, i in enumerate(indices)]

    def uses(self, indices: list[Any]) -> dict[int, _Use]:
        """Moves those in the list that are on the host to the device, unless all of them fit."""
        if not all(map(_is_index, filter(None, indices))):
            return {}
        doubtful = [dim for dim, i in enumerate(indices) if i and not self.fits(dim, i)]
        if doubtful:
            indices[:] = [index and self.on_device(index) for index in indices]
        return {dim: use for dim in doubtful if (use := self.use(dim, indices[dim]))}

    def is_empty(self, *dims: int) -> bool:
        """No index can stand in then. Sizes of 0 are never symbolic."""
        return any(is_at_most(extent(self.indexed, dim), 0) for dim in dims)

    def replace(self, result: Node) -> None:
        self.node.replace_all_uses_with(result, lambda user: user is not result)

    def read_nothing(self, uses: Iterable[_Use]) -> None:
        """A read of an empty table gives zeros, which wait for its checks."""
        result = value_of(self.node)
        sizes = [self.size(self.node, d) for d in range(result.dim())]
        zeros = self.call(aten.full.default, sizes, 0, dtype=result.dtype, device=result.device)
        verdicts = [use.verdict for use in uses if use.verdict]
        self.replace(self.where(self.both(verdicts), zeros, 0) if verdicts else zeros)

    def subscript(self) -> None:
        is_lookup = self.node.target is aten.embedding.default
        indices = [self.node.args[1]] if is_lookup else list(self.node.args[1])
        if uses := self.uses(indices):
            safe = self.stand_ins(indices, uses)
            self.node.update_arg(1, safe[0] if is_lookup else safe)
            if self.is_empty(*uses):
                self.read_nothing(uses.values())

    def gather(self) -> None:
        _, dim, index, *_ = self.node.args
        if _is_index(index) and (use := self.use(dim, index)):
            self.node.update_arg(2, self.stand_in(index, use))
            if self.is_empty(dim):
                self.read_nothing([use])

    def index_put(self) -> None:
        indices, values = list(self.node.args[1]), self.node.args[2]
        if not (uses := self.uses(indices)):
            return
        safe = self.stand_ins(indices, uses)
        verdicts = [use.verdict for use in uses.values() if use.verdict]
        if verdicts and (not self.is_new or self.is_empty(*uses)):
            accumulate = argument(self.node, 3, "accumulate", False)
            gated = (
                indices if len(verdicts) == len(uses) else safe,
                values,
                accumulate,
                self.both(verdicts),
            )
            return self.replace(self.call(ops._gated_index_put.default, self.indexed, *gated))
        self.node.update_arg(1, safe)
        if self.name == "embedding_dense_backward" and _is_compared_with_0(indices[0]):
            is_inside = self.call(aten.unsqueeze.default, uses[0].is_inside, -1)
            self.node.update_arg(2, self.where(is_inside, values, 0))  # row 0 is the padding

    def scatter(self) -> None:
        _, dim, index, source, *_ = self.node.args
        if not _is_index(index) or not (use := self.use(dim, index)):
            return
        self.node.update_arg(2, self.stand_in(index, use))
        if use.verdict is None or (self.is_new and not self.is_empty(dim)):
            return
        if self.node.target is aten.scatter_add.default and not self.is_empty(dim):
            self.node.update_arg(3, self.where(use.verdict, source, -0.0))  # which changes no bit
            return
        written = self.indexed if self.is_empty(dim) else self.node
        with self.node.graph.inserting_before(self.node.next):
            self.replace(self.call(aten.where.self, use.verdict, written, self.indexed))

    def search(self) -> None:
        if sorter := self.node.kwargs.get("sorter"):
            use = self.use(-1, sorter)
            self.node.update_kwarg("sorter", self.stand_in(sorter, use) if use else sorter)

    def ruled(self) -> None:
        def check(*arguments: Any) -> Node:
            return self.call(ops._check_argument.default, *arguments, *site_of(self.node))

        node = self.node
        if not runs_eagerly(node.target):
            node.args = with_checked_argument(node.target, node.args, node.kwargs, check)

    def assertion(self) -> None:
        message = argument(self.node, 1, "assert_msg", "Expected a nonzero value, but got zero")
        check = self.call(ops._check_assertion.default, self.indexed, message, *site_of(self.node))
        if not _is_backward(self.node):
            check.meta["partitioner_tag"] = "must_be_in_forward"
        self.node.graph.erase_node(self.node)


_REWRITES = {
    aten.embedding.default: _Access.subscript,
    aten.index.Tensor: _Access.subscript,
    aten._unsafe_index.Tensor: _Access.subscript,
    aten.gather.default: _Access.gather,
    aten.searchsorted.Tensor: _Access.search,
    aten.searchsorted.Scalar: _Access.search,
    aten.index_put.default: _Access.index_put,
    aten._unsafe_index_put.default: _Access.index_put,
    aten.scatter.src: _Access.scatter,
    aten.scatter.value: _Access.scatter,
    aten.scatter.reduce: _Access.scatter,
    aten.scatter.value_reduce: _Access.scatter,
    aten.scatter_add.default: _Access.scatter,
    aten.scatter_reduce.two: _Access.scatter,
    aten._assert_async.default: _Access.assertion,
    aten._assert_async.msg: _Access.assertion,
    **dict.fromkeys(RULED, _Access.ruled),
}


def add_checks(graph: Graph) -> set[Node]:
    """Returns the nodes that it has seen to. It may leave dead ones."""
    checks: _Checks = {}
    handled = set()
    for node in list(graph.nodes):
        if node.target is ops._check_probabilities.default and not _is_backward(node):
            node.meta["partitioner_tag"] = "must_be_in_forward"
        if node.target in _REWRITES and value_of(node.args[0]).is_cuda:
            access = _Access(node, checks)
            if "_unsafe" not in str(node.target) or access.name in _UNSAFE_FOR_USERS:
                with graph.inserting_before(node):
                    _REWRITES[node.target](access)
                handled.add(node)
    return handled
