"""Padding, which happens only on request."""

import cmath
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

from .._library import ops
from .fields import (
    Field,
    Path,
    array_paths,
    find_fields,
    is_named_tuple,
    name_of,
    prefixes_of,
    shape_of,
    with_fields,
)


def pad_stack(tensors: Sequence[Tensor], fill: complex = 0) -> tuple[Tensor, Tensor]:
    """Stacks tensors of one rank, padding the end of each dimension with `fill`.

    Returns the batch, and each tensor's own size as int64 `[len(tensors), ndim]` on the CPU. It
    runs on Surefoot's kernels, for CUDA and the CPU, whether or not Surefoot is switched on.
    """
    tensors = list(tensors)
    batch = ops.pad_stack.default(tensors, fill)
    sizes = [size for tensor in tensors for size in tensor.shape]
    shape = len(tensors), batch.dim() - 1
    return batch, torch.tensor(sizes, dtype=torch.int64, device="cpu").view(shape)


class Collate:
    """A `collate_fn` that pads the fields in `pad`, each with its value, and then calls `base`.

    A field is named by its keys and positions, joined with dots: `"labels"`, `"target.boxes"`,
    `"1.boxes"`, or `""` for a sample that is itself an array. With `sizes=True` each sample also
    gets its true size: under `"<key>_sizes"` in a mapping, or at the end of a list or tuple.
    """

    __module__ = "surefoot"

    def __init__(
        self,
        pad: Mapping[str, complex] | Mapping[int, complex],
        base: Callable[[list[Any]], Any] = default_collate,
        sizes: bool = False,
    ) -> None:
        if not isinstance(pad, Mapping):
            raise TypeError(f"pad must map each field's name to its padding value, not {pad!r}")
        self.pad = {str(name): fill for name, fill in pad.items()}
        self.base = base
        self.sizes = sizes

    def __call__(self, samples: Sequence[Any]) -> Any:
        if not self.pad:
            return self.base(list(samples))
        _warn_of_left_padding(self.base)
        prefixes, keeps_lists = prefixes_of(self.pad), is_from_transformers(self.base)
        found = [find_fields(sample, self.pad, prefixes) for sample in samples]
        changes: list[dict[Path, Any]] = [{} for _ in samples]
        for number, (name, fill) in enumerate(self.pad.items()):
            fields = [_array_field(found[i], name, sample, i) for i, sample in enumerate(samples)]
            rows, sizes = _pad_field(name, [field.value for field in fields], fill)
            for field, row, size, change in zip(fields, rows, sizes, changes, strict=True):
                as_list = keeps_lists and isinstance(field.value, list | tuple)
                change[field.path] = row.tolist() if as_list else row
                if self.sizes and not field.path:
                    change[()] = change[()], size
                elif self.sizes:
                    change[_place_of_size(field, number)] = size.tolist() if as_list else size
        return self.base([with_fields(*each) for each in zip(samples, changes, strict=True)])


def is_from_transformers(base: Callable[..., Any]) -> bool:
    """Its collators tell lists from tensors by `input_ids`, and take every field to be alike."""
    # By its type alone, since a loader asks this of every collate function, and runs none of it.
    function = base.func if type(base) is partial else base
    owner = function.__self__ if type(function) is MethodType else function
    sources: Any = [owner] if type(owner) is FunctionType else type(owner).__mro__
    return any(str(each.__module__).startswith("transformers.") for each in sources)


def _warn_of_left_padding(base: Callable[..., Any]) -> None:
    if getattr(getattr(base, "tokenizer", None), "padding_side", None) == "left":
        warnings.warn(
            "Collate pads the end of each field, but the tokenizer of `base` pads the start, so "
            "their tokens will not line up. Set its padding_side to 'right'.",
            stacklevel=3,
        )


def _array_field(found: Mapping[str, Field], name: str, sample: Any, position: int) -> Field:
    field = found.get(name)
    if field is None or shape_of(field.value) is None:
        problem = f"has a {type(field.value).__name__} there" if field else "has no such field"
        raise ValueError(
            f"Collate cannot pad {name!r}: sample {position} of the batch {problem}. "
            f"Its arrays are {[name_of(path) for path in array_paths(sample)]}."
        )
    return field


def _alike(tensors: list[Tensor]) -> list[Tensor]:
    """An empty one has no say in the type, and one that was made from `[]` none in the rank."""
    model = max(tensors, key=lambda t: (t.numel() > 0, t.shape != (0,), not t.is_floating_point()))
    nothing = [0] * max(model.dim(), 1)  # no empty tensor has a scalar's rank
    return [
        t if t.numel() else model.new_empty(nothing if t.shape == (0,) else t.shape)
        for t in tensors
    ]


def _pad_field(name: str, values: list[Any], fill: complex) -> tuple[list[Any], list[Tensor]]:
    """Each value padded, and its size. A NumPy array stays one, since `base` may expect that."""
    try:
        batch, sizes = pad_stack(_alike([torch.as_tensor(value) for value in values]), fill)
        _warn_of_changed_fill(name, fill, batch.dtype)
    except (RuntimeError, TypeError) as error:
        raise type(error)(f"Collate cannot pad {name!r}: {error}") from None
    rows = [
        row.numpy() if hasattr(value, "__array_interface__") else row
        for value, row in zip(values, batch.unbind(), strict=True)
    ]
    return rows, list(sizes.unbind())


def _warn_of_changed_fill(name: str, fill: complex, dtype: torch.dtype) -> None:
    """Rounding a fraction to a floating type is no change. A whole number may be a marker."""
    stored = torch.full((), fill, dtype=dtype, device="cpu").item()
    may_round = (dtype.is_floating_point or dtype.is_complex) and not isinstance(fill, Integral)
    if stored != fill and not (may_round and cmath.isfinite(stored) == cmath.isfinite(fill)):
        warnings.warn(
            f"Collate pads {name!r} with {stored}, since its type, {dtype}, cannot hold {fill}. "
            "Convert the field to a type that can, or choose another value.",
            stacklevel=4,
        )


def _place_of_size(field: Field, number: int) -> Path:
    """Where the size goes of the `number`th padded field."""
    (*outer, last), _, parent = field
    key = f"{last}_sizes"
    if isinstance(parent, Mapping) and key not in parent:
        return (*outer, key)
    if isinstance(parent, list | tuple) and not is_named_tuple(parent):
        return (*outer, len(parent) + number)
    problem = f"already has {key!r}" if isinstance(parent, Mapping) else "has fixed fields"
    raise ValueError(
        f"Collate cannot add the sizes of {name_of(field.path)!r}: "
        f"its {type(parent).__name__} {problem}"
    )
