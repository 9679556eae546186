"""In strict mode, has the library mark the calls that may launch kernels which are not torch's."""

from collections.abc import Iterable
from inspect import unwrap
from itertools import chain, islice
from types import FunctionType
from typing import Any

from torch import Tensor
from torch.autograd import Function

from .._library import SETTINGS, core, ops
from .._torch_internals import DisableTorchFunction, call_unseen
from .mechanism import Steps

_KERNEL, _FORWARD, _BACKWARD, _WRAPPER = range(4)  # ForeignCall::Kind
_ARGUMENTS_READ, _ITEMS_READ = 64, 8
_GRADIENTS = [f"gradient {number}" for number in range(_ARGUMENTS_READ)]
_POSITIONS = [f"argument {number}" for number in range(_ARGUMENTS_READ)]

_end = core.surefoot_end_foreign_call


def _begin(kind: int, title: str, arguments: Iterable[tuple[str, Any]]) -> int:
    """It holds the tensors no longer than it runs, since a backward call may free its own."""
    names, tensors = [], []
    for name, value in islice(arguments, _ARGUMENTS_READ):
        if issubclass(holder := type(value), Tensor):
            names.append(name)
            tensors.append(value)
        elif holder is list or holder is tuple:
            for number, item in enumerate(value[:_ITEMS_READ]):
                if issubclass(type(item), Tensor):
                    names.append(f"{name}[{number}]")
                    tensors.append(item)
    if not tensors:
        return 0
    with DisableTorchFunction():
        return int(call_unseen(ops._begin_foreign_call, kind, title, ",".join(names), tensors))


def _marked(number: int) -> Steps:
    if number:
        try:
            yield None
        finally:
            _end(number)


def _title(function: type) -> str:
    if function.__module__.startswith("torch._functorch._aot_autograd"):
        return "code from torch.compile"
    return f"autograd.Function {function.__name__}"


def _parameters(function: Any) -> Iterable[str]:
    """Of its `forward`, behind decorators such as `custom_fwd`."""
    forward = function.forward
    if type(forward) is FunctionType and "__wrapped__" in vars(forward):
        forward = unwrap(forward, stop=lambda each: type(each) is not FunctionType)
    if type(forward) is not FunctionType:
        return _POSITIONS
    takes_context = function.setup_context is Function.setup_context
    names = forward.__code__.co_varnames[takes_context : forward.__code__.co_argcount]
    return chain(names, islice(_POSITIONS, len(names), None))


def forward(function: type, /, *args: Any, **_: Any) -> Steps:
    # The segment ops and torch.func have theirs, which are not `Function`s.
    if core.surefoot_current_setting() == SETTINGS["strict"] and issubclass(function, Function):
        kind = _WRAPPER if function.__name__.startswith("GeneratedBackwardFor_") else _FORWARD
        arguments = zip(_parameters(function), args, strict=False)
        yield from _marked(_begin(kind, _title(function), arguments))


def backward(context: Any, /, *gradients: Any) -> Steps:
    if core.surefoot_current_setting() == SETTINGS["strict"]:
        function = getattr(type(context), "_forward_cls", object)
        if issubclass(function, Function):
            title, arguments = _title(function), zip(_GRADIENTS, gradients, strict=False)
            yield from _marked(_begin(_BACKWARD, f"the backward of {title}", arguments))


def triton_launch(kernel: Any, /, *args: Any, **kwargs: Any) -> Steps:
    if core.surefoot_current_setting() == SETTINGS["strict"] and not kwargs.get("warmup"):
        arguments = [*zip(kernel.arg_names, args, strict=False), *kwargs.items()]
        yield from _marked(_begin(_KERNEL, f"Triton kernel {kernel.fn.__name__}", arguments))


def mark_ops(_: object) -> None:
    call_unseen(ops._mark_new_ops)


def look_up_op(name: str, *_: Any, **__: Any) -> Steps:
    """Python looks an op up before its first call. That is when the new ones get their marks."""
    if not name.startswith(("aten::", "surefoot::")):
        mark_ops(None)
    yield None
