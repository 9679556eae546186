"""Records the calls of a step, and the memory that is in use at each, on fake CUDA tensors."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench.sides import STOCK
from bench.steps.calls import LOSS, Call, Operand, frozen, operands_in
from bench.steps.step import Model, Steps

aten = torch.ops.aten

# Autograd's formulas call these ops under a dispatch mode, and otherwise the ones beside them, with
# those further arguments.
IN_PLACE = {
    aten.index_add.default: (aten.index_add_.default, {}),
    aten.index_put.default: (aten._index_put_impl_.default, {"unsafe": True}),
    aten.scatter_add.default: (aten.scatter_add_.default, {}),
}


@dataclass(frozen=True)
class Event:
    call: Call
    is_backward: bool
    held_bytes: int  # before the call, without what the loss has saved
    new_bytes: int  # of its results


def tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class Recorder(TorchDispatchMode):
    """CPU tensors stay real, since constructors compute with them."""

    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._fake = FakeTensorMode(allow_non_fake_inputs=True)
        self._storage_bytes: dict[int, int] = {}
        self._held_bytes = 0

    def _hold(self, x: Tensor) -> None:
        storage = x.untyped_storage()
        if x.is_cuda and id(storage) not in self._storage_bytes:
            self._storage_bytes[id(storage)] = storage.nbytes()
            self._held_bytes += storage.nbytes()
            weakref.finalize(storage, self._release, id(storage))

    def _release(self, key: int) -> None:
        self._held_bytes -= self._storage_bytes.pop(key)

    def note(self, call: Call) -> None:
        self.events.append(Event(call, is_in_backward(), self._held_bytes, 0))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, before = kwargs or {}, self._held_bytes
        devices = [kwargs.get("device"), *(x.device for x in tensors_in([args, kwargs]))]
        if op.namespace != "aten" or not any(each and each.type == "cuda" for each in devices):
            return op(*args, **kwargs)
        if op is aten._local_scalar_dense.default:
            return True  # transformers asks whether the batch is plain: not packed, not padded
        if op in IN_PLACE and is_in_backward():
            op, further = IN_PLACE[op]
            kwargs = kwargs | further
        with self._fake:
            result = op(*args, **kwargs)
        for x in tensors_in(result):
            self._hold(x)
        names = (argument.name for argument in op._schema.arguments)
        arguments = frozen([*zip(names, args, strict=False), *kwargs.items()])
        call = Call(op, arguments, tuple(operands_in(frozen([result]))))
        self.events.append(Event(call, is_in_backward(), before, self._held_bytes - before))
        return result


class WholeLoss(torch.autograd.Function):
    """Each side decomposes the loss in its own way, so it is recorded as one call each way."""

    @staticmethod
    def forward(
        context: Any, logits: Tensor, call: Call, gradient: Operand, recorder: Recorder
    ) -> Tensor:
        context.call, context.gradient, context.recorder = call, gradient, recorder
        recorder.note(call)
        return logits.new_empty((), dtype=torch.float32 if call.autocasts else logits.dtype)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        context.recorder.note(context.call)
        return context.gradient.empty("cuda"), None, None, None


def record_step(
    build: Callable[[], Model], gradients: Mapping[Call, Operand | None] | None = None
) -> list[Event]:
    """Of a step that is not the first, so the optimizer has its state.

    `gradients` has the layout of each loss's gradient. Without one it is contiguous, as stock's is.
    """

    recorder = Recorder()

    def cross_entropy(logits: Tensor, target: Tensor, **options: Any) -> Any:
        defaults = {"weight": None, "reduction": "mean", "label_smoothing": 0}
        if any(options.get(name, value) != value for name, value in defaults.items()):
            raise NotImplementedError(f"a loss with {options} cannot be recorded")
        ignored = options.get("ignore_index", -100)
        arguments = frozen([("self", logits), ("target", target), ("ignore_index", ignored)])
        dense = Operand.of(torch.empty(logits.shape, dtype=logits.dtype, device="meta"))
        dense = replace(dense, device="cuda")
        call = Call(LOSS, arguments, (dense,), torch.is_autocast_enabled(), model.labelled)
        gradient = (gradients or {}).get(call) or dense
        return WholeLoss.apply(logits, call, gradient, recorder)  # type: ignore[no-untyped-call]

    with (
        # The simulator turns the fused kernels off, and transformers avoids them for fake tensors.
        sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]),
        mock.patch("transformers.utils.import_utils.is_fake_tensor", lambda x: False),
        mock.patch.object(F, "cross_entropy", cross_entropy),
        recorder,
    ):
        with torch.device("cuda"):
            model = build()
        step = Steps(model).on(STOCK)
        recorder.events.clear()
        step()
    return recorder.events
