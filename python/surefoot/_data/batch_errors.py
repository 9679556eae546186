"""Says which field of which samples made a batch fail to collate."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor
from torch.utils.data import default_collate

from .fields import Path, Shape, children_of, name_of, parts_of, shape_of, subject_of
from .padding import Collate

_MAX_LISTED = 8  # fields of a batch, shapes of a field, and samples of a shape
_MAX_DEPTH = 8

# A collate function that pads by itself sees ragged fields in every batch, and may fail for any
# other reason. Only an error that speaks of sizes is explained by them.
_ABOUT_SIZES = re.compile("size|shape|dimension|length", re.IGNORECASE)
_ABOUT_TYPES = re.compile("type|expected Tensor|has no attribute", re.IGNORECASE)

_LABELS = re.compile(r"label|target|class|tag|seg|^(y|gt|masks?)$", re.IGNORECASE)
_INPUTS = re.compile(r"ids$|token|attention|len|ima?ge?|pixel", re.IGNORECASE)


class Samples(NamedTuple):
    values: list[Any]
    place: str  # what identifies one, such as "dataset index"
    labels: Sequence[Any]  # and its value for each

    def listed(self, is_chosen: Sequence[bool]) -> str:
        chosen = [str(label) for label, yes in zip(self.labels, is_chosen, strict=True) if yes]
        return f"{self.place} {', '.join(_shortened(chosen))}"


class _Column(NamedTuple):
    """What each sample has at one path."""

    path: Path
    nodes: Sequence[Any]
    is_in_object: bool  # where `Collate` cannot reach


@dataclass
class _OddField:
    name: str
    extents: list[str]  # one for each sample
    problem: str = "is ragged"
    fill: int | None = None  # the padding to suggest, if padding would do
    advice: str = ""


def _shortened(items: list[str], total: int = 0) -> list[str]:
    extra = (total or len(items)) - _MAX_LISTED
    return items[:_MAX_LISTED] + ([f"and {extra} more"] if extra > 0 else [])


def _has_ragged_lengths(nodes: Sequence[Any]) -> bool:
    return all(isinstance(node, list | tuple) for node in nodes) and len(set(map(len, nodes))) > 1


def _columns(column: _Column, enclosing: tuple[int, ...] = ()) -> Iterator[_Column]:
    """It, and those inside it that every sample has, down to the arrays."""
    path, nodes, is_in_object = column
    if id(nodes[0]) in enclosing or len(path) > _MAX_DEPTH:
        return
    yield column
    is_shared = len(nodes) > 1 and all(node is nodes[0] is not None for node in nodes)
    if is_shared or _has_ragged_lengths(nodes) or all(shape_of(n) is not None for n in nodes):
        return
    parts = [parts_of(node) for node in nodes]
    is_in_object = is_in_object or not children_of(nodes[0])
    for key in parts[0]:
        if all(key in each for each in parts):
            inner = _Column((*path, key), [each[key] for each in parts], is_in_object)
            yield from _columns(inner, (*enclosing, id(nodes[0])))


def _differ_in_channels(name: str, shapes: list[Shape]) -> bool:
    """Grey, colour and transparent images, with their channels first, last or left out."""

    def channels(shape: Shape) -> int:
        if len(shape) == 2 and min(shape) > 4:
            return 1
        ends = [(shape[0], shape[1:]), (shape[2], shape[:2])] if len(shape) == 3 else []
        return next((count for count, plane in ends if count <= 4 < min(plane)), 0)

    counts = set(map(channels, shapes))
    return {3} < counts <= {1, 3, 4} and "mask" not in name.lower()


def _type_name(array: Any) -> str:
    while isinstance(array, list | tuple) and array:
        array = array[0]
    return str(getattr(array, "dtype", type(array).__name__)).removeprefix("torch.")


def _untyped(nodes: Sequence[Any]) -> list[bool]:
    """Which are arrays that were made from `[]`, and so hold floats among integers."""
    has_integers = any("int" in _type_name(node) for node in nodes)
    return [has_integers and shape_of(n) == (0,) and "float" in _type_name(n) for n in nodes]


def _fill_for(column: _Column) -> int:
    """Padding that is taken for class 0 trains in silence. Integers may be labels by any name."""
    name = next((key for key in reversed(column.path) if isinstance(key, str)), "")
    kind = _type_name(max(column.nodes, key=lambda node: shape_of(node) != (0,)))
    if kind == "uint8":
        return 255 if _LABELS.search(name) else 0
    if "label" in name.lower() and kind != "bool":
        return -100
    is_input = _INPUTS.search(name) and not _LABELS.search(name)
    return -100 if kind.startswith("int") and not is_input else 0


def _ragged(column: _Column) -> _OddField | None:
    name, nodes = name_of(column.path), column.nodes
    shapes = [shape for node in nodes if (shape := shape_of(node)) is not None]
    if len(shapes) < len(nodes):
        is_ragged = _has_ragged_lengths(nodes)
        return _OddField(name, [f"length {len(node)}" for node in nodes]) if is_ragged else None
    if len(set(shapes)) == 1:
        return None
    field = _OddField(name, [str(list(shape)) for shape in shapes])
    ranks = {len(shape) for shape in shapes if shape != (0,)}
    if any(untyped := _untyped(nodes)):
        field.advice = "an array that is made from [] holds floats: give it the others' dtype"
        field.extents = [f"{_type_name(n)} {e}" for n, e in zip(nodes, field.extents, strict=True)]
        if len({shape for shape, odd in zip(shapes, untyped, strict=True) if not odd}) == 1:
            field.problem = "is empty and of another type in some samples"
    if _differ_in_channels(name, shapes):
        field.advice = 'if these are images, give all the same channels, as by convert("RGB")'
    elif len(ranks) == 1 and not column.is_in_object:
        field.fill = _fill_for(column)
    return field


def _describe(field: _OddField, samples: Samples) -> str:
    counts = Counter(field.extents)
    rarest_first = sorted(counts, key=counts.__getitem__)
    lines = [
        f"{extent} at {samples.listed([each == extent for each in field.extents])}"
        for extent in rarest_first[:_MAX_LISTED]
    ]
    shown, advice = _shortened(lines, len(counts)), [field.advice] * bool(field.advice)
    return "\n    ".join([f"{subject_of(field.name)} {field.problem}:", *shown, *advice])


def _suggest(fills: dict[str, int], collate: Callable[..., Any]) -> str:
    own = collate if isinstance(collate, Collate) else Collate({}, collate)
    pad = {**own.pad, **fills}
    arguments = ["pad={" + ", ".join(f"{json.dumps(name)}: {pad[name]!r}" for name in pad) + "}"]
    if own.base is not default_collate:
        name = getattr(own.base, "__name__", "")
        arguments.append(f"base={name if name.isidentifier() else 'your_collate_fn'}")
    if own.sizes:
        arguments.append("sizes=True")
    return f"to pad, choose the value and pass collate_fn=surefoot.Collate({', '.join(arguments)})"


def _explain_sizes(
    columns: list[_Column], samples: Samples, collate: Callable[..., Any]
) -> list[str]:
    padded = collate.pad if isinstance(collate, Collate) else {}
    fields = [f for f in map(_ragged, columns) if f and (f.fill is None or f.name not in padded)]
    fills = {field.name: field.fill for field in fields if field.fill is not None}
    lines = _shortened([_describe(field, samples) for field in fields])
    return [*lines, _suggest(fills, collate)] if fills else lines


def _kind_of(node: Any) -> str:
    name = _type_name(node)
    if isinstance(node, Tensor):
        return f"a tensor of {name}"
    if hasattr(node, "dtype"):
        return f"NumPy's {name}"
    return f"Python's {type(node).__name__}"


def _explain_types(columns: list[_Column], samples: Samples) -> Iterator[str]:
    for path, nodes, _ in columns:
        if len(set(kinds := [_kind_of(node) for node in nodes])) > 1:
            yield _describe(_OddField(name_of(path), kinds, "has different types"), samples)


def _explain_missing(columns: list[_Column], samples: Samples, key: Any) -> Iterator[str]:
    for path, nodes, _ in columns:
        has_it = [shape_of(node) is None and key in parts_of(node) for node in nodes]
        if any(has_it) and not all(has_it):
            yield (
                f"{subject_of(name_of((*path, key)))} is missing at "
                f"{samples.listed([not each for each in has_it])}, "
                f"and present at {samples.listed(has_it)}"
            )


def _explain_nones(columns: list[_Column], samples: Samples) -> Iterator[str]:
    for path, nodes, _ in columns:
        if any(is_none := [node is None for node in nodes]):
            yield f"{subject_of(name_of(path))} is None at {samples.listed(is_none)}"


def _explain_objects(columns: list[_Column], samples: Samples, text: str) -> Iterator[str]:
    for path, nodes, is_in_object in columns:
        if not is_in_object and nodes[0] is not None and f"found {type(nodes[0])}" in text:
            is_alike = [type(node) is type(nodes[0]) for node in nodes]
            yield (
                f"{subject_of(name_of(path))} is a {type(nodes[0]).__name__} at "
                f"{samples.listed(is_alike)}. Return tensors, numbers or a dict of them, or pass a "
                "collate_fn that can batch it."
            )


def explain(error: Exception, samples: Samples, collate: Callable[..., Any]) -> list[str]:
    """Lines to add to the error. Only what it speaks of is looked for."""
    columns, text = list(_columns(_Column((), samples.values, False))), str(error)
    if "NoneType" in text:
        return _shortened(list(_explain_nones(columns, samples)))
    lines: list[str] = []
    if isinstance(error, KeyError | AttributeError):
        key = error.args[0] if isinstance(error, KeyError) else error.name
        lines = _shortened(list(_explain_missing(columns, samples, key)))
    elif isinstance(error, TypeError):
        lines = _shortened(list(_explain_objects(columns, samples, text)))
    elif isinstance(error, RuntimeError | ValueError) and _ABOUT_SIZES.search(text):
        lines = _explain_sizes(columns, samples, collate)
    if not lines and (isinstance(error, TypeError) or _ABOUT_TYPES.search(text)):
        return _shortened(list(_explain_types(columns, samples)))
    return lines
