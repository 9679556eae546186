"""Copies the integers out of a good batch, which must not notice.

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

from .._torch_internals import DisableTorchFunction, TensorBase, is_plain_cpu, version_of
from .fields import Path

BYTES_COPIED = 1 << 20  # of each batch. A field that does not fit is known while it lives.
_NODES_VISITED = 256
_SHORT = 16  # a longer sequence is taken to be all alike
_MAX_INDICES = 1 << 14

_INDEX_TYPES = {torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8}
_ATOMS = {int, float, bool, str, bytes, type(None)}
_Node = tuple[Path, Any]

_dtype_of = vars(TensorBase)["dtype"].__get__
_own_dict = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)


class Copy(NamedTuple):
    path: Path
    data: bytes
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def values(self) -> Tensor | None:
        flat = torch.frombuffer(bytearray(self.data), dtype=self.dtype)
        return flat.as_strided(self.shape, self.strides)


class Reference(NamedTuple):
    path: Path
    tensor: weakref.ref[Tensor]
    version: int  # a program that edits its batch may have made the bad value itself

    def values(self) -> Tensor | None:
        tensor = self.tensor()
        return tensor if tensor is not None and version_of(tensor) == self.version else None


Field = Copy | Reference


def _field(path: Path, tensor: Tensor, room: int) -> Field | None:
    if (dtype := _dtype_of(tensor)) not in _INDEX_TYPES or not is_plain_cpu(tensor):
        return None
    shape, strides = TensorBase.size(tensor), TensorBase.stride(tensor)
    span = 1
    for size, stride in zip(shape, strides, strict=True):
        span += (size - 1) * stride
    end = (TensorBase.storage_offset(tensor) + span) * dtype.itemsize
    if not 0 < shape.numel() <= span or end > TensorBase.untyped_storage(tensor).nbytes():
        return None  # it is empty, expanded or released
    if (nbytes := span * dtype.itemsize) > room:
        return Reference(path, weakref.ref(tensor), version_of(tensor))
    return Copy(path, ctypes.string_at(TensorBase.data_ptr(tensor), nbytes), dtype, shape, strides)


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


def _parts(path: Path, node: Any, kind: Any, room: int) -> list[_Node]:
    """Those that may hold a tensor."""
    items: Iterable[tuple[Any, Any]]
    if issubclass(kind, dict):
        items = islice(dict.items(node), room)
        return [((*path, _name(key)), part) for key, part in items if type(part) not in _ATOMS]
    if issubclass(kind, list | tuple):
        base: Any = list if issubclass(kind, list) else tuple
        if base.__len__(node) > _SHORT and type(base.__getitem__(node, 0)) in _ATOMS:
            return []
        names = getattr(kind, "_fields", None) or range(room)
        items = islice(zip(names, base.__iter__(node), strict=False), room)
        return [((*path, key), part) for key, part in items if type(part) not in _ATOMS]
    if issubclass(kind, ModuleType | type | torch.nn.Module):
        return []
    # What a private attribute holds goes by the object's own name, as a graph of PyG's fields do.
    hidden = ("_", "data") if UserDict in kind.__mro__ else "_"
    return [
        (path if str(name := _name(key)).startswith(hidden) else (*path, name), part)
        for key, part in _attributes(node, kind, room)
        if type(part) not in _ATOMS
    ]


def index_fields(batch: Any) -> list[Field]:
    """Its integer CPU tensors, the outermost first."""
    fields: list[Field] = []
    nodes: list[_Node] = [((), batch)]
    room = BYTES_COPIED
    with DisableTorchFunction():
        for path, node in nodes:  # which grows
            if not issubclass(kind := type(node), Tensor):
                if len(nodes) < _NODES_VISITED:
                    nodes += _parts(path, node, kind, _NODES_VISITED - len(nodes))
            elif field := _field(path, node, room):
                fields.append(field)
                room -= len(field.data) if isinstance(field, Copy) else 0
    return fields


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
            is_plain = is_plain_cpu(given) and given.numel() <= _MAX_INDICES
            return given.tolist() if is_plain else None
    is_numpy = kind.__module__ == "numpy" and hasattr(kind, "tolist")
    is_plain = is_numpy and given.dtype.kind in "iu" and given.size <= _MAX_INDICES
    return given.tolist() if is_plain else None
