"""Tells Inductor how to compile the ops that the checks add."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import ir, virtualized
from torch._inductor.fx_passes.reinplace import InplaceableOp, inplaceable_ops
from torch._inductor.lowering import lowerings, make_fallback
from torch._inductor.virtualized import V

from .._library import ops
from .checks import OPAQUE
from .write_order import lower_order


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


_gated, _in_place = ops._gated_index_put.default, ops._gated_index_put_.default
lowerings[_gated] = _gate_store(lowerings[torch.ops.aten.index_put.default])
lowerings[_in_place] = _gate_store(lowerings[torch.ops.aten.index_put_.default])
inplaceable_ops[_gated] = InplaceableOp(_in_place, 0)
lowerings[ops._order_writes.default] = lower_order
for _op in OPAQUE:  # or they would depend on the setting `implicit_fallbacks`
    make_fallback(_op, warn=False)
