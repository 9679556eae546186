"""Every private hook of Dynamo and Inductor that the checks rely on."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch._dynamo import reset_code_caches
from torch._dynamo.guards import install_guard
from torch._dynamo.source import GlobalStateSource
from torch._guards import TracingContext
from torch._inductor import config, ir, lowering, virtualized
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.fx_passes.reinplace import InplaceableOp, inplaceable_ops
from torch._inductor.virtualized import V
from torch.fx import Graph, GraphModule

from .._library import core, ops
from .._torch_internals import add_lambda_guard, call_unseen
from . import warn_unchecked
from .checks import site_of
from .early import add_early_checks
from .rewrite import add_checks

_PASS = "joint_custom_pre_pass"
_STRICT = 1  # Setting, in backend/core/key.h

_is_compiling = ContextVar("is_compiling", default=False)  # compile_fx calls itself


def _gate_store(write: Callable[..., Any]) -> Callable[..., Any]:
    """Lowers a gated write to Inductor's own store under a mask, which costs no launch."""

    def lower(target: Any, indices: Any, values: Any, accumulate: bool, is_good: Any) -> Any:
        lowered = len(V.graph.operations)
        result = write(target, indices, values, accumulate)
        written: Any = V.graph.operations[-1] if len(V.graph.operations) > lowered else None
        if type(store := getattr(written, "data", None)) is ir.Scatter:
            load_verdict = is_good.make_loader()

            class Gated(ir.Scatter):
                def store_output(self, *arguments: Any) -> Any:
                    def body() -> Any:
                        ir.Scatter.store_output(self, *arguments)
                        return virtualized.ops.constant(0, torch.int32)

                    return virtualized.ops.masked(load_verdict([]), body, 0)

            fields = [field.name for field in dataclasses.fields(store) if field.init]
            written.data = Gated(**{name: getattr(store, name) for name in fields})
        return result

    return lower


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

    def __call__(self, graph: Graph) -> None:
        for each in self.theirs:
            each(graph)
        try:
            add_checks(graph)
        except Exception as error:  # each step leaves a graph that runs
            warn_unchecked(error)

    def uuid(self) -> str | None:
        """None, which turns caching off, if a pass of the user's would have."""
        theirs = [
            each.uuid() if isinstance(each, CustomGraphPass) else None for each in self.theirs
        ]
        key = repr((_sources_digest(), self.sites, theirs)).encode()
        return hashlib.sha256(key).hexdigest() if all(theirs) else None


def _recompile_when_switched(is_on: bool) -> None:
    """Dynamo does not look at Surefoot's key."""

    def add_guard(builder: Any, guard: object) -> None:
        def holds(_: object) -> bool:
            return bool(core.surefoot_current_setting()) == is_on

        try:
            add_lambda_guard(builder, holds, "Surefoot was switched")
        except Exception as error:
            warn_unchecked(error)

    if TracingContext.try_get() is not None:
        install_guard(GlobalStateSource().make_guard(add_guard))


def _waiting(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """Strict mode waits after a replay, once Inductor's graph trees have finished with it."""

    @functools.wraps(compiled, updated=())  # by its attributes, Dynamo would unwrap this again
    def run(*arguments: Any) -> Any:
        result = compiled(*arguments)
        if core.surefoot_current_setting() == _STRICT:
            call_unseen(ops._wait_for_own)
        return result

    return run


def _checking_pass(model: GraphModule, patches: dict[str, Any]) -> _CheckingPass:
    """Adds the early checks, and returns the pass that adds the rest."""
    modules = [module for module in model.modules() if isinstance(module, GraphModule)]
    for module in modules:
        add_early_checks(module)
    return _CheckingPass(modules, patches.get(_PASS, getattr(config, _PASS)))


def _wrap(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def compile_fx(model_: GraphModule, *args: Any, **kwargs: Any) -> Any:
        if _is_compiling.get() or V.aot_compilation is True:
            return stock(model_, *args, **kwargs)
        is_on, patches = bool(core.surefoot_current_setting()), kwargs.get("config_patches") or {}
        ours = None
        try:
            _recompile_when_switched(is_on)
            if is_on:
                ours = _checking_pass(model_, patches)
                kwargs["config_patches"] = {**patches, _PASS: ours}
        except Exception as error:
            warn_unchecked(error)
        outer = _is_compiling.set(True)
        try:
            compiled = stock(model_, *args, **kwargs)
        finally:
            _is_compiling.reset(outer)
        replays = patches.get("triton.cudagraphs", config.triton.cudagraphs)
        return _waiting(compiled) if ours and replays else compiled

    return compile_fx


def hook(entry: Any, may_have_compiled: bool) -> None:
    aten = torch.ops.aten
    gated, in_place = ops._gated_index_put.default, ops._gated_index_put_.default
    for ours, stocks in (gated, aten.index_put.default), (in_place, aten.index_put_.default):
        lowering.lowerings[ours] = _gate_store(lowering.lowerings[stocks])
    inplaceable_ops[gated] = InplaceableOp(in_place, 0)
    entry.compile_fx = _wrap(entry.compile_fx)
    if may_have_compiled:  # that code has neither checks nor a guard
        reset_code_caches()
