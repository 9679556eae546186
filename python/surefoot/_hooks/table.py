"""Every change that Surefoot makes to torch's Python. docs/reference.md lists them for users."""

import threading
from functools import partial

from .._torch_internals import COMPILED_CHECKS_FROM
from . import (
    compiler,
    fetchers,
    foreign_calls,
    loaders,
    relayed_errors,
    replicas,
    sharding,
    sync_points,
)
from .mechanism import Hook, OfferedHook, When

__all__ = ["HOOKS", "When", "install", "uninstall"]

_FETCH, _LOADER = "torch.utils.data._utils.fetch", "torch.utils.data.dataloader"
_FUNCTION = "torch.autograd.function"
_EXPLAINS, _REMEMBERS = "explain a batch that fails", "name the sample with a bad index"
_MOURNS = "say what a worker was loading when it died"
_MARKS = "name the call that kills the CUDA context"
_RELAYS = "keep the attributes of an error from a worker or a replica"
_COMPILES, _SHARDS = "check the code that torch.compile generates", "check a sharded vocabulary"
_WAITS, _POLLS = "wait for pending checks", "raise a fault that is known by then"
_REPLAYS = "wait for the checks in a CUDA graph"

_enabled = partial(Hook, when=When.ENABLED)
_on = partial(Hook, when=When.ON)
_strict = partial(Hook, purpose=_MARKS, when=When.STRICT)
_compiling = partial(_on, since=COMPILED_CHECKS_FROM)
_pending = partial(Hook, when=When.PENDING, raises=RuntimeError)  # as a dead context's error is

# Most are private functions that the public ones look up at every call, so that a hook also reaches
# a program that has done `from torch import save`.
# fmt: off
HOOKS: list[Hook] = [
    _enabled(_FETCH, "_MapDatasetFetcher.fetch", fetchers.fetch, _EXPLAINS),
    _enabled(_FETCH, "_IterableDatasetFetcher.fetch", fetchers.fetch, _EXPLAINS),
    _enabled(_FETCH, "_IterableDatasetFetcher.__init__", fetchers.begin_stream, _EXPLAINS),
    _enabled(_LOADER, "_BaseDataLoaderIter.__init__", loaders.begin_epoch, _REMEMBERS),
    _enabled(_LOADER, "_BaseDataLoaderIter._next_index", loaders.next_indices, _REMEMBERS),
    _enabled(_LOADER, "_BaseDataLoaderIter.__next__", loaders.next_batch, _REMEMBERS),
    _enabled(_LOADER, "_MultiProcessingDataLoaderIter._try_get_data", loaders.worker_died, _MOURNS),
    _enabled("torch.utils.data._utils.signal_handling", "_error_if_any_worker_fails",
             loaders.worker_died, _MOURNS),
    _enabled("torch._utils", "ExceptionWrapper.__init__", relayed_errors.wrap, _RELAYS),
    _enabled("torch._utils", "ExceptionWrapper.reraise", relayed_errors.reraise, _RELAYS),
    _enabled("torch.nn", "Module.named_parameters", replicas.named_parameters,
             "list the parameters of a DataParallel replica"),

    _compiling(compiler.ENTRY, "compile_fx", compiler.compile_fx, _COMPILES),
    _compiling(compiler.ENTRY, "_recursive_joint_graph_passes", compiler.joint_passes, _COMPILES),
    _compiling("torch._dynamo.utils", "run_node", compiler.run_node,
               "move an index to its tensor's device in compiled code"),
    OfferedHook("torch._dynamo", "reset_code_caches", compiler.drop_compiled_code, _COMPILES,
                When.ON, since=COMPILED_CHECKS_FROM),
    _on(compiler.ENTRY, "compile_fx", compiler.compile_fx_on_old_torch,
        "warn that compiled code is not checked", before=COMPILED_CHECKS_FROM),
    _on("torch.distributed.tensor._dispatch", "OpDispatcher.redistribute_local_args",
        sharding.redistribute, _SHARDS, since=(2, 5)),
    _on("torch.distributed._tensor._dispatch", "OpDispatcher.redistribute_local_args",
        sharding.redistribute, _SHARDS, before=(2, 5)),
    _on("torch.distributed.tensor.parallel.loss", "_nll_loss_forward", sharding.loss, _SHARDS),
    _on("torch.distributed.tensor.parallel.loss", "_nll_loss_and_log_softmax_backward",
        sharding.loss_gradient, _SHARDS),
    OfferedHook("IPython", "get_ipython", sync_points.watch_cells, _WAITS, When.ON),

    # Function.apply calls this, so it also reaches a program that has kept `MyFunction.apply`.
    _strict(_FUNCTION, "_SingleLevelFunction.apply", foreign_calls.forward, before=(2, 14)),
    _strict(_FUNCTION, "Function.apply", foreign_calls.forward, since=(2, 14)),  # now all in C++
    _strict(_FUNCTION, "BackwardCFunction.apply", foreign_calls.backward),
    _strict(_FUNCTION, "BackwardCFunction.apply_boxed", foreign_calls.backward, since=(2, 13)),
    # Triton's own launch hooks would see no tensors, and would slow Inductor's launcher down.
    _strict("triton.runtime.jit", "JITFunction.run", foreign_calls.triton_launch),
    _strict("torch._ops", "_get_packet", foreign_calls.look_up_op),
    OfferedHook("torch", "ops", foreign_calls.mark_ops, _MARKS, When.STRICT),

    _pending("torch.autograd", "_engine_run_backward", sync_points.backward, _WAITS),
    # torch.compiler resets the one above from this.
    _pending("torch.autograd.graph", "_engine_run_backward", sync_points.backward, _WAITS),
    OfferedHook("torch.optim.optimizer", "register_optimizer_step_pre_hook",
                sync_points.watch_steps, _WAITS, When.PENDING),
    _pending("torch.serialization", "_check_save_filelike", sync_points.save_to_path, _WAITS),
    _pending("torch.serialization", "_save", sync_points.save_to_file, _WAITS),
    _pending("torch.serialization", "_legacy_save", sync_points.save_to_file, _WAITS),
    _pending("torch._C", "_cuda_synchronize", sync_points.synchronize, _POLLS),
    _pending("torch._C", "_accelerator_synchronizeDevice", sync_points.synchronize, _POLLS,
             since=(2, 6)),
    _pending("torch.cuda", "Stream.synchronize", sync_points.synchronize, _POLLS),
    _pending("torch.cuda", "Event.synchronize", sync_points.synchronize, _POLLS),
    _pending("torch.cuda", "CUDAGraph.capture_end", sync_points.capture_end, _REPLAYS),
    _pending("torch.cuda", "CUDAGraph.replay", sync_points.replay, _REPLAYS),
]
# fmt: on

_lock = threading.RLock()
_staying: set[When] = set()


def install(when: When) -> None:
    if when in _staying:
        return
    with _lock:
        for hook in HOOKS:
            if hook.when is when and hook.applies:
                hook.install()
        if when is not When.ENABLED:
            _staying.add(when)


def uninstall(when: When) -> None:
    with _lock:
        for hook in HOOKS:
            if hook.when is when:
                hook.uninstall()
