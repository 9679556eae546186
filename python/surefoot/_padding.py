"""Padding, which happens only on request."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

from ._fields import Path, array_paths, find, is_named_tuple, name_of, shape_of, with_field
from ._library import ops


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
        padded = list(samples)
        for name, fill in self.pad.items():
            found = [_find_field(sample, name, i) for i, sample in enumerate(samples)]
            rows, sizes = _pad_field(name, [value for _, value in found], fill)
            for i, (path, _) in enumerate(found):
                padded[i] = with_field(padded[i], path, rows[i])
                if self.sizes:
                    padded[i] = _with_size(padded[i], path, sizes[i])
        return self.base(padded)


def _find_field(sample: Any, name: str, position: int) -> tuple[Path, Any]:
    found = find(sample, name)
    if found is None or shape_of(found[1]) is None:
        problem = "has no such field" if found is None else f"has a {type(found[1]).__name__} there"
        raise ValueError(
            f"Collate cannot pad {name!r}: sample {position} of the batch {problem}. "
            f"Its arrays are {[name_of(path) for path in array_paths(sample)]}."
        )
    return found


def _pad_field(name: str, values: list[Any], fill: complex) -> tuple[list[Any], list[Tensor]]:
    """Each value padded, and its size. A NumPy array stays one, since `base` may expect that."""
    try:
        tensors = [torch.as_tensor(value) for value in values]
        # An empty list has no type or rank of its own.
        if (model := next((tensor for tensor in tensors if tensor.numel()), None)) is not None:
            for i, value in enumerate(values):
                if isinstance(value, list | tuple) and not value:
                    tensors[i] = model.new_empty([0] * model.dim())
        batch, sizes = pad_stack(tensors, fill)
    except (RuntimeError, TypeError) as error:
        raise type(error)(f"Collate cannot pad {name!r}: {error}") from None
    rows = [
        row.numpy() if hasattr(value, "__array_interface__") else row
        for value, row in zip(values, batch.unbind(), strict=True)
    ]
    return rows, list(sizes.unbind())


def _with_size(sample: Any, path: Path, size: Tensor) -> Any:
    if not path:
        return sample, size
    _, parent = find(sample, name_of(path[:-1])) or ((), None)
    key = f"{path[-1]}_sizes"
    if isinstance(parent, Mapping) and key not in parent:
        return with_field(sample, (*path[:-1], key), size)
    if isinstance(parent, list | tuple) and not is_named_tuple(parent):
        return with_field(sample, (*path[:-1], len(parent)), size)
    problem = f"already has {key!r}" if isinstance(parent, Mapping) else "has fixed fields"
    raise ValueError(
        f"Collate cannot add the sizes of {name_of(path)!r}: its {type(parent).__name__} {problem}"
    )
