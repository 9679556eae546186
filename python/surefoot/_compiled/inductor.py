"""Adds the checks to one compile, and steps aside if they make it fail."""

import functools
import hashlib
import uuid
from collections.abc import Callable, Generator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from torch._dynamo.exc import RestartAnalysis, SkipFrame
from torch._dynamo.guards import install_guard
from torch._dynamo.source import GlobalStateSource
from torch._guards import TracingContext
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.virtualized import V
from torch.fx import Graph, GraphModule

from _surefoot import Error

from .._library import SETTINGS, core, ops
from .._torch_internals import add_lambda_guard, call_untraced
from . import adds_checks, audit, lowerings, warn_unchecked  # noqa: F401  (registers them)
from .early import EarlyChecks
from .rewrite import add_checks
from .rules import with_rules
from .sites import site_of
from .subgraphs import checkable_graphs, is_inlined
from .write_order import order_writes

_PASS = "joint_custom_pre_pass"
_NO_FAILURES = Error, RestartAnalysis, SkipFrame

_is_compiling = ContextVar("is_compiling", default=False)  # compile_fx calls itself

_Attempts = Generator[tuple[tuple[Any, ...], dict[str, Any]] | None, Any, None]


@functools.cache
def _sources_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


class _CheckingPass(CustomGraphPass):
    """Runs after the user's own passes."""

    def __init__(self, modules: list[GraphModule], theirs: Any):
        self.theirs = list(theirs) if isinstance(theirs, Sequence) else [theirs] * bool(theirs)
        nodes = [node for module in modules for node in module.graph.nodes]
        # No cache key holds line numbers, so a cached graph would name a line that has since moved.
        self.sites = list(map(site_of, nodes))
        self.unchecked: list[str] = []
        self.salt = ""  # which keeps a later compile from finding this one, and missing its warning

    def __call__(self, graph: Graph) -> None:
        for each in self.theirs:
            each(graph)
        if is_inlined(graph.owning_module):
            return
        self.unchecked += audit.unchecked(graph, add_checks(graph))
        if self.unchecked and not self.salt:
            raise RuntimeError("this graph must not be cached as checked")
        graph.eliminate_dead_code()
        order_writes(graph)

    def uuid(self) -> str | None:
        """None, which turns caching off, if a pass of the user's would have."""
        theirs = [
            each.uuid() if isinstance(each, CustomGraphPass) else None for each in self.theirs
        ]
        key = repr((_sources_digest(), self.sites, theirs, self.salt)).encode()
        return hashlib.sha256(key).hexdigest() if all(theirs) else None


def _guard_setting(builder: Any, guard: object, is_on: bool) -> None:
    """Dynamo does not look at Surefoot's key. It may pickle this function."""

    def holds(_: object) -> bool:
        return bool(core.surefoot_current_setting()) == is_on

    try:
        add_lambda_guard(builder, holds, "Surefoot was switched")
    except Exception as error:  # this runs after the hook has returned
        warn_unchecked(repr(error))


def _waiting(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """Strict mode waits after a replay, once Inductor's graph trees have finished with it."""

    @functools.wraps(compiled, updated=())
    def run(*arguments: Any) -> Any:
        result = compiled(*arguments)
        if core.surefoot_current_setting() == SETTINGS["strict"]:
            call_untraced(ops._wait_for_own)
        return result

    # By its own attributes, Dynamo would unwrap this again.
    attributes = getattr(compiled, "__dict__", {}).items()
    vars(run).update({k: v for k, v in attributes if not k.startswith(("_torchdynamo", "__"))})
    return run


def _attempts(model: GraphModule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Attempts:
    patches, modules = kwargs.get("config_patches") or {}, checkable_graphs(model)
    with config.patch(patches):
        ours, replays = _CheckingPass(modules, getattr(config, _PASS)), config.triton.cudagraphs
        decompositions = kwargs.get("decompositions")
        decompositions = select_decomp_table() if decompositions is None else decompositions
    changed = {
        "config_patches": {**patches, _PASS: ours},
        "decompositions": with_rules(decompositions),
    }
    early = EarlyChecks(modules)
    try:
        early.add()
    except Exception as error:
        failure = repr(error)
    else:
        adds_checks.set(True)
        outcome = yield (model, *args), kwargs | changed
        if outcome.error is not None and ours.unchecked:
            ours.salt = uuid.uuid4().hex
            outcome = yield (model, *args), kwargs | changed
        adds_checks.set(False)
        if outcome.error is None:
            outcome.result = _waiting(outcome.result) if replays else outcome.result
            if unchecked := dict.fromkeys([*early.unchecked, *ours.unchecked]):
                warn_unchecked(f"it has no check for {', '.join(unchecked)}")
        if not isinstance(outcome.error, Exception) or isinstance(outcome.error, _NO_FAILURES):
            return
        failure = repr(outcome.error)
    early.remove()
    if (yield (model, *args), kwargs).error is None:  # or the checks were not to blame
        warn_unchecked(f"with the checks, the compile failed with {failure}")


def compile_with_checks(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Attempts:
    """The body of a hook on `compile_fx`."""
    if _is_compiling.get() or V.aot_compilation is True or not isinstance(model, GraphModule):
        return
    is_on = bool(core.surefoot_current_setting())
    if TracingContext.try_get() is not None:
        install_guard(
            GlobalStateSource().make_guard(functools.partial(_guard_setting, is_on=is_on))
        )
    if not is_on:
        return
    _is_compiling.set(True)
    try:
        yield from _attempts(model, args, kwargs)
    finally:
        _is_compiling.set(False)
        adds_checks.set(False)
