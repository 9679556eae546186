"""The private names of torch that the package uses, and what differs between its versions."""

import inspect
import re
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch._C import DisableTorchFunction, TensorBase
from torch._compile import _disable_dynamo as untraced
from torch._functorch import autograd_function, pyfunctorch
from torch._functorch.utils import enable_single_level_autograd_function
from torch._ops import OpOverload as Overload
from torch._utils import KeyErrorMessage
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.utils.data._utils.fetch import _MapDatasetFetcher as MapFetcher
from torch.utils.data.dataloader import _BaseDataLoaderIter as LoaderIterator

# `untraced` is torch.compiler.disable, without its import of Dynamo at decoration time.
__all__ = [
    "COMPILED_CHECKS_FROM",
    "MODULE_CALL",
    "MODULE_ENTRY",
    "NO_TORCH_FUNCTION",
    "TORCH_VERSION",
    "DisableTorchFunction",
    "KeyErrorMessage",
    "MapFetcher",
    "Overload",
    "add_lambda_guard",
    "autograd_restored",
    "awaited_batches",
    "call_after_backward",
    "call_unseen",
    "call_untraced",
    "dispatcher_entries",
    "is_in_optimizer_step",
    "is_tracing",
    "may_break_graph",
    "never_compile",
    "next_batch_number",
    "parameters_of",
    "register_derivatives",
    "register_vmap",
    "set_frame_compiler",
    "untraced",
    "version_of",
]

_frames: Any = torch._C._dynamo.eval_frame

TORCH_VERSION = tuple(map(int, torch.__version__.split(".")[:2]))
COMPILED_CHECKS_FROM = 2, 10  # the first version with every hook that _compiled/ uses

MODULE_CALL = "_call_impl"  # the frame that runs a module's hooks and its `forward`
# The code of the frame around that one, which holds nothing but its arguments.
MODULE_ENTRY = inspect.unwrap(torch.nn.Module._wrapped_call_impl).__code__
NO_TORCH_FUNCTION: Any = torch._C._disabled_torch_function_impl

# Dynamo's callback for this thread's frames, or None. It returns the one that it replaces.
set_frame_compiler = _frames.set_eval_frame

_KERNEL_LINE = r"^(\w+)(?:\[alias\])?(?: \(inactive\))?: (.*?) :: "
_PLAIN_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_version = vars(TensorBase)["_version"].__get__
_STEP_CODE = torch.optim.Optimizer.profile_hook_step(print).__code__


@contextmanager
def autograd_restored() -> Iterator[None]:
    """For code that a kernel calls from below autograd. A backward pass stays on this thread."""
    guard: Any = torch._C._SetExcludeDispatchKeyGuard  # type: ignore[attr-defined,unused-ignore]
    with (
        guard(torch._C.DispatchKey.AutogradFunctionality, False),  # type: ignore[attr-defined,unused-ignore]
        torch.autograd.set_multithreading_enabled(False),
    ):
        yield


def call_unseen(op: torch._ops.OpOverloadPacket, *arguments: Any) -> Any:
    """Calls one of the ops that control Surefoot, out of sight of every mode."""
    return op.default.redispatch(_PLAIN_KEYS, *arguments)


# For code that Dynamo may see, as it never does a hook's body. The first call imports Dynamo.
call_untraced = untraced(call_unseen)


def call_after_backward(op: torch._ops.OpOverloadPacket, *arguments: Any) -> None:
    """The same, at the end of the backward pass that is running. Its error is that of the pass."""
    engine = torch.autograd.Variable._execution_engine
    engine.queue_callback(partial(op.default.redispatch, _PLAIN_KEYS, *arguments))


def is_tracing() -> bool:
    """Whether a compiler is running this code on fake tensors."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def never_compile(function: Callable[..., Any]) -> None:
    """Dynamo may still trace through it from a caller, and may compile what it calls."""
    if TORCH_VERSION < (2, 7):
        return _frames.skip_code(function.__code__)  # type: ignore[no-any-return]
    strategy = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT)
    _frames.set_code_exec_strategy(function.__code__, strategy)


def may_break_graph() -> bool:
    """For code that Dynamo is tracing, which calls this and takes the result for a constant."""
    from torch._dynamo import symbolic_convert, utils

    is_forbidden = TORCH_VERSION >= (2, 9) and utils._get_error_on_graph_break()
    return not (is_forbidden or symbolic_convert.InstructionTranslator.current_tx().one_graph)


# As torch.compiler.assume_constant_result, without its import of Dynamo.
vars(may_break_graph)["_dynamo_marked_constant"] = True


def is_in_optimizer_step() -> bool:
    """By name and file, since Dynamo runs a code object of its own."""
    frame: Any = sys._getframe(1)
    while frame := frame.f_back:
        code = frame.f_code
        if _STEP_CODE.co_name in code.co_name and code.co_filename == _STEP_CODE.co_filename:
            return True
    return False


def add_lambda_guard(builder: Any, holds: Callable[[object], bool], reason: str) -> None:
    """Has Dynamo compile the frame again unless `holds`."""
    user_stack = [None] if TORCH_VERSION >= (2, 11) else []
    builder.guard_manager.root.add_lambda_guard(holds, [reason], *user_stack)


def version_of(tensor: torch.Tensor) -> int:
    """It grows with each write, except for a tensor made in inference mode."""
    return 0 if TensorBase.is_inference(tensor) else int(_version(tensor))


def next_batch_number(iterator: LoaderIterator) -> int:
    """Of the batch that is about to be sent to a worker. Always 0 without workers."""
    return int(vars(iterator).get("_send_idx", 0))


def awaited_batches(iterator: LoaderIterator) -> Container[int]:
    """The numbers of those that have been sent to a worker, and not yet given out."""
    return vars(iterator).get("_task_info", ())  # type: ignore[no-any-return]


@cache
def parameters_of(op: Overload) -> dict[str, bool]:
    """Their names in order, and whether the op writes to each."""
    aliases = {each.name: each.alias_info for each in op._schema.arguments}
    return {name: alias is not None and alias.is_write for name, alias in aliases.items()}


def dispatcher_entries() -> Iterator[tuple[str, str, list[str]]]:
    """Each op and key that has kernels, and where those were registered. The first is in use."""
    for op in torch._C._dispatch_get_all_op_names():
        places: dict[str, list[str]] = {}
        for key, place in re.findall(_KERNEL_LINE, torch._C._dispatch_dump(op), re.MULTILINE):
            places.setdefault(key, []).append(place)
        yield from ((op, key, each) for key, each in places.items())


def register_vmap(op: Overload, rule: Callable[..., Any], *, lib: torch.library.Library) -> None:
    """`torch.library.register_vmap`, which 2.4 lacks, and which on 2.5 fails inside `jvp`."""
    if TORCH_VERSION >= (2, 6):
        torch.library.register_vmap(op, rule, lib=lib)
        return
    helpers: Any = autograd_function
    batched = torch._C.DispatchKeySet(torch._C.DispatchKey.FuncTorchBatched)

    def kernel(*arguments: Any) -> Any:
        vmap: Any = pyfunctorch.retrieve_current_functorch_interpreter()
        plain, dims = helpers.unwrap_batched(arguments, vmap.level())
        with torch._C._ExcludeDispatchKeyGuard(batched):
            if all(dim is None for dim in dims):
                return op(*arguments)
            results = rule(helpers.VmapInfo(vmap.batch_size(), vmap.randomness()), dims, *plain)
        return helpers.wrap_batched(*results, vmap.level())

    lib.impl(op, kernel, "FuncTorchBatched")


def register_derivatives(
    library: torch.library.Library,
    op: torch._ops.OpOverload,
    save: Callable[..., None],
    gradient: Callable[..., Any],
    tangent: Callable[..., Any],
) -> None:
    """Gives `op` the `setup_context`, `backward` and `jvp` of an autograd Function.

    `torch.library.register_autograd` takes no `jvp`, and `torch.func` refuses its kernel. This one
    behaves as a built-in op's does: it serves one transform, and lets the op go on to the next.
    """
    defaults = [argument.default_value for argument in op._schema.arguments]

    # A Function turns both modes off, which would also blind the transforms outside this one.
    def forward(ctx: Any, call: tuple[torch._C.DispatchKeySet, bool, bool], *inputs: Any) -> Any:
        keys, records_gradients, records_tangents = call
        with (
            torch.set_grad_enabled(records_gradients),
            forward_ad._set_fwd_grad_enabled(records_tangents),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            output = op.redispatch(keys & torch._C._after_autograd_keyset, *inputs)
        save(ctx, inputs, output)
        return output

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        return None, *gradient(ctx, *grads)

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        with forward_ad._set_fwd_grad_enabled(True):
            return tangent(ctx, *tangents)

    methods = {
        "forward": staticmethod(forward),
        "backward": staticmethod(backward),
        "jvp": staticmethod(jvp),
    }
    function: Any = type(op._opname.title().replace("_", ""), (_SingleLevelFunction,), methods)

    def kernel(keys: torch._C.DispatchKeySet, *given: Any) -> Any:
        inputs = (*given, *defaults[len(given) :])
        call = keys, torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
        with enable_single_level_autograd_function():
            return function.apply(call, *inputs)

    library.impl(op, kernel, "Autograd", with_keyset=True)
