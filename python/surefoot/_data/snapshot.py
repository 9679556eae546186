"""Copies the labels out of a good batch, which must not notice.

None of the user's code runs: no property, `__getitem__`, `keys`, iterator or `__torch_function__`.
So a value is known by `type`, since `isinstance` asks for its `__class__`, and is read by the
built-in type's own methods. Nothing of the user's is kept, and each limit here bounds the time.
"""

import ctypes
import weakref
from collections import UserDict
from collections.abc import Iterable
from itertools import islice
from types import MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._library import ops
from .._torch_internals import DisableTorchFunction, call_unseen, version_of
from .fields import Path

BYTES_COPIED = 1 << 20  # of each batch. A field that does not fit is known while it lives.
_NODES_VISITED = 2048
_SHORT = 16  # a longer sequence is taken to be all alike
_MAX_INDICES = 1 << 14

_ATOMS = {int, float, bool, str, bytes, type(None)}
_SEQUENCES = list, tuple
_NO_HOLDERS = ModuleType, type, torch.nn.Module

_own_dict = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)


class Reference(NamedTuple):
    """To a field that was too large to copy."""

    tensor: weakref.ref[Tensor]
    version: int  # a program that edits its batch may have made the bad value itself


Field = tuple[Path, Tensor | Reference]


def values_of(kept: Tensor | Reference) -> Tensor | None:
    if isinstance(kept, Tensor):
        return kept
    tensor = kept.tensor()
    return tensor if tensor is not None and version_of(tensor) == kept.version else None


def _name(key: Any) -> Any:
    kind = type(key)
    if kind is tuple and len(key) <= _SHORT and set(map(type, key)) <= _ATOMS:
        return key
    if issubclass(kind, str):
        return str.__str__(key)
    return key if kind in _ATOMS else kind.__name__


def _attributes(node: Any, kind: type, room: int) -> list[tuple[str, Any]]:
    try:
        found = list(islice(dict.items(_own_dict(ctypes.py_object(node), None)), room))
    except AttributeError:
        found = []
    for base in kind.__mro__:
        for name, member in vars(base).items() if vars(base).get("__slots__") else ():
            if type(member) is MemberDescriptorType:
                try:
                    found.append((name, member.__get__(node)))
                except AttributeError:  # it is unset
                    continue
    return found[:room]


def _parts(node: Any, kind: Any, room: int) -> Iterable[tuple[Any, Any]]:
    """Each with its key, which is None if the part is to go by the name of the whole."""
    if issubclass(kind, dict):
        return islice(dict.items(node), room)
    if issubclass(kind, _SEQUENCES):
        base: Any = list if issubclass(kind, list) else tuple
        names = (kind is not base and getattr(kind, "_fields", None)) or range(room)
        return zip(names, base.__iter__(node), strict=False)
    if issubclass(kind, _NO_HOLDERS):
        return ()
    # Such as the store in which a graph of PyG's has its fields.
    hidden = ("_", "data") if UserDict in kind.__mro__ else "_"
    attributes = _attributes(node, kind, room)
    return [(None if str(_name(key)).startswith(hidden) else key, each) for key, each in attributes]


def is_numpy(kind: type) -> bool:
    """Whether it is NumPy's own array or scalar."""
    return kind.__module__ == "numpy" and hasattr(kind, "tolist")


def _is_numbers(part: Any, kind: type) -> bool:
    if kind is list:
        return bool(part) and type(part[0]) in (int, float)
    return kind is int or kind is float or (kind not in _ATOMS and is_numpy(kind))


def leaves_of(batch: Any, of_samples: bool = False) -> tuple[list[Path], list[Any]]:
    """Its tensors, the outermost first.

    In a list of samples, they include numbers, lists of numbers and NumPy's arrays, and the items
    of a list inside a sample share its path.
    """
    paths, leaves, room = [], [], _NODES_VISITED
    holders: list[tuple[Path, Any]] = [((), {None: batch})]
    for path, holder in holders:  # which grows
        is_merged = of_samples and len(path) > 1 and type(holder) is list
        for key, part in _parts(holder, type(holder), room):
            room -= 1
            kind = type(part)
            is_leaf = issubclass(kind, Tensor) or (
                of_samples and part is not batch and _is_numbers(part, kind)
            )
            if kind in _ATOMS and not is_leaf:
                continue
            is_long = kind in _SEQUENCES and len(part) > _SHORT and type(part[0]) in _ATOMS
            if is_long and not is_leaf and not (of_samples and part is batch):
                if type(holder) in _SEQUENCES and len(holder) > _SHORT:
                    break  # its other rows are alike
                continue
            is_named = key is not None and not is_merged
            inner = (*path, key if type(key) in _ATOMS else _name(key)) if is_named else path
            if is_leaf:
                paths.append(inner)
                leaves.append(part)
            else:
                holders.append((inner, part))
        if room <= 0:
            break
    return paths, leaves


def index_fields(batch: Any) -> list[Field]:
    """Its CPU tensors that may hold indices."""
    paths, tensors = leaves_of(batch)
    if not tensors:
        return []
    with DisableTorchFunction():
        copies = call_unseen(ops._copy_labels, tensors, BYTES_COPIED)
        return [
            (path, Reference(weakref.ref(copy), version_of(copy)) if copy is tensor else copy)
            for path, tensor, copy in zip(paths, tensors, copies, strict=True)
            if copy is not None
        ]


def plain_indices(given: Any, depth: int = 2) -> Any:
    """What a sampler gave, in built-in values, or None. A sampler may reuse its list."""
    if (kind := type(given)) in _ATOMS:
        return given
    if kind is list or kind is tuple:
        if not depth or len(given) > (_MAX_INDICES if depth == 2 else _SHORT):
            return None
        if set(map(type, given)) <= _ATOMS:
            return tuple(given)
        items = tuple(plain_indices(each, depth - 1) for each in given)
        return None if None in items else items
    if kind is Tensor:
        with DisableTorchFunction():
            is_plain = given.is_cpu and given.numel() <= _MAX_INDICES
            return given.tolist() if is_plain else None
    is_plain = is_numpy(kind) and given.dtype.kind in "iu" and given.size <= _MAX_INDICES
    return given.tolist() if is_plain else None
