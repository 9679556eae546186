"""The fields of a dataset's sample: paths through its mappings, sequences and dataclasses."""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

Path = tuple[Any, ...]
Shape = tuple[int, ...]


def name_of(path: Path) -> str:
    """For example "1.boxes". A sample that is itself an array has the empty name."""
    return ".".join(map(str, path))


def shape_of(node: Any) -> Shape | None:
    """Of a tensor, an array, or a list of numbers that may be nested. None for anything else."""
    if isinstance(shape := getattr(node, "shape", None), tuple):
        return tuple(shape)
    if isinstance(node, Number):
        return ()
    if type(node) not in (list, tuple):
        return None
    if not all(isinstance(item, Number | list | tuple) for item in node):
        return None
    inner = {shape_of(item) for item in node} or {()}
    return None if len(inner) > 1 or (only := inner.pop()) is None else (len(node), *only)


def is_named_tuple(node: Any) -> bool:
    return isinstance(node, tuple) and hasattr(node, "_fields")


def children_of(node: Any) -> Mapping[Any, Any]:
    if isinstance(node, Mapping):
        return node
    if is_named_tuple(node):
        return dict(zip(node._fields, node, strict=True))
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return {}


def array_paths(node: Any) -> Iterator[Path]:
    if shape_of(node):
        yield ()
        return
    for key, child in children_of(node).items():
        yield from ((key, *rest) for rest in array_paths(child))


def find(node: Any, name: str) -> tuple[Path, Any] | None:
    """The path that `name` spells, and what is there. A key may itself contain dots."""
    if not name:
        return (), node
    for key, child in children_of(node).items():
        if name == str(key):
            return (key,), child
        if name.startswith(f"{key}.") and (found := find(child, name.removeprefix(f"{key}."))):
            return (key, *found[0]), found[1]
    return None


def with_field(node: Any, path: Path, value: Any) -> Any:
    """A copy of `node` that has `value` at `path`. A dataset may have cached the original."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if rest:
        value = with_field(children_of(node)[key], rest, value)
    if is_named_tuple(node):
        return node._replace(**{key: value})
    if isinstance(node, list | tuple):
        items = [*node[:key], value, *node[key + 1 :]]
        return items if isinstance(node, list) else tuple(items)
    if isinstance(node, dict | UserDict):
        clone = copy.copy(node)
        clone[key] = value
        return clone
    if isinstance(node, Mapping):
        return {**node, key: value}
    record = copy.copy(node)
    object.__setattr__(record, key, value)  # a frozen dataclass too
    return record
