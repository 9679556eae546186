"""The fields of a dataset's sample: paths through its mappings, sequences and dataclasses."""

import copy
import dataclasses
import json
from collections import UserDict
from collections.abc import Container, Iterable, Iterator, Mapping
from numbers import Number
from types import ModuleType
from typing import Any, NamedTuple

Path = tuple[Any, ...]
Shape = tuple[int, ...]


class Field(NamedTuple):
    path: Path
    value: Any
    parent: Any


def name_of(path: Path) -> str:
    """For example "1.boxes". A sample that is itself an array has the empty name."""
    return ".".join(map(str, path))


def subject_of(name: str) -> str:
    """For a message."""
    return f"field {json.dumps(name, ensure_ascii=False)}" if name else "the sample"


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


def parts_of(node: Any) -> Mapping[Any, Any]:
    """As `children_of`, and also what a plain object holds. That is only for looking at."""
    if isinstance(node, Mapping | list | tuple) or dataclasses.is_dataclass(node):
        return children_of(node)
    if callable(node) or isinstance(node, ModuleType) or shape_of(node) is not None:
        return {}
    if callable(getattr(type(node), "keys", None)):  # as a graph of PyG's
        return {key: node[key] for key in node.keys()}  # noqa: SIM118
    slots = getattr(type(node), "__slots__", ())
    names = [*getattr(node, "__dict__", ()), *([slots] if isinstance(slots, str) else slots)]
    public = (name for name in names if not name.startswith("_") and hasattr(node, name))
    return {name: getattr(node, name) for name in public}


def array_paths(node: Any, enclosing: tuple[int, ...] = ()) -> Iterator[Path]:
    if shape_of(node):
        yield ()
    elif id(node) not in enclosing:
        for key, child in children_of(node).items():
            yield from ((key, *rest) for rest in array_paths(child, (*enclosing, id(node))))


def prefixes_of(names: Iterable[str]) -> set[str]:
    """The names of whatever may hold those fields: "a" and "a.b" for "a.b.c"."""
    return {name[:i] for name in names for i, letter in enumerate(name) if letter == "."}


def find_fields(sample: Any, names: Container[str], prefixes: Container[str]) -> dict[str, Field]:
    """Those of `names` that the sample has, in one pass. A key may itself contain dots."""
    found = {"": Field((), sample, None)} if "" in names else {}

    def search(node: Any, path: Path) -> None:
        for key, child in children_of(node).items():
            name = name_of((*path, key))
            if name in names:
                found.setdefault(name, Field((*path, key), child, node))
            if name in prefixes:
                search(child, (*path, key))

    search(sample, ())
    return found


def with_fields(node: Any, values: Mapping[Path, Any]) -> Any:
    """A copy of `node` that has each value at its path. A dataset may have cached the original.

    A position past the end of a list or tuple adds an item.
    """
    if () in values:
        return values[()]
    by_key: dict[Any, dict[Path, Any]] = {}
    for path, value in values.items():
        by_key.setdefault(path[0], {})[path[1:]] = value
    children = children_of(node)
    changed = {
        key: inner[()] if () in inner else with_fields(children[key], inner)
        for key, inner in by_key.items()
    }

    if is_named_tuple(node):
        return node._replace(**changed)
    if isinstance(node, list | tuple):
        items = {**children, **changed}.values()
        return list(items) if isinstance(node, list) else tuple(items)
    if isinstance(node, dict | UserDict):
        clone = copy.copy(node)
        for key, value in changed.items():
            clone[key] = value
        return clone
    if isinstance(node, Mapping):
        return {**node, **changed}
    record = copy.copy(node)
    for key, value in changed.items():
        object.__setattr__(record, key, value)  # a frozen dataclass too
    return record
