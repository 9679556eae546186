"""One random call of one op, and the checks on it."""

from contextlib import nullcontext

import pytest
import torch

import surefoot
import surefoot_simulator
from differential.draw import Draw
from differential.memory import FarMirror, Mirror, Mirrors, dims_to_stretch
from differential.row import Route
from layouts import laid_out, noise, placed
from support import determinism, is_inexact, on_side_stream, served, span_of, to_cpu, widened


class OnHost:
    """Marks an argument that stays on the CPU."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __repr__(self):
        return f"{self.tensor} on the CPU"


def mapped(function, value, on_host=lambda marked: marked.tensor):
    if isinstance(value, list | tuple):
        return [mapped(function, each, on_host) for each in value]
    if isinstance(value, OnHost):
        return on_host(value)
    return function(value) if torch.is_tensor(value) else value


def tensors_in(value):
    found = []
    mapped(found.append, value)
    return found


def as_list(results):
    if results is None:
        return []
    return list(results) if isinstance(results, list | tuple) else [torch.as_tensor(results)]


def invoke(op, arguments, outs=()):
    """Passes everything by name, since some arguments must be."""
    named = dict(zip((each.name for each in op._schema.arguments), arguments, strict=False))
    out_names = [each.name for each in op._schema.arguments if each.is_out]
    return op(**named, **dict(zip(out_names, outs, strict=True)))


def real_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


class Case:
    """Everything about the call follows from the row and the seed."""

    def __init__(self, name, row, seed):
        self.row = row
        self.draw = draw = Draw(f"{name} {seed}", row.moves_only)
        self.op = row.overloads[seed % len(row.overloads)]
        draw.has_out = any(each.is_out for each in self.op._schema.arguments)
        draw.in_place = self.op._schema.is_mutable and not draw.has_out
        is_ours = row.route is Route.OURS
        self.device = "cpu" if row.has_cpu_kernel and draw.chance(0.2) else "cuda"
        self.mode = draw.choice(["strict", "deferred"])
        self.deterministic = is_ours and draw.chance(0.35)
        self.shuffle = draw.randint(1, 2**32) if is_ours else 0
        self.on_side_stream = draw.chance()
        self.may_alias = is_ours and self.op._schema.is_mutable and draw.chance(0.2)
        self.is_aliased = False
        if self.may_alias:
            draw.favoured_dtypes = [torch.int64, torch.bool]  # so that it may be with an index
        self.arguments, self.outs = [], []
        self.chance_of_fault = 0.06
        self.late_arguments = self.late_results = None  # with the stand-in for a bad index
        self.has_checked_stand_in = False

    def __str__(self):
        def describe(tensor):
            return (
                f"{tensor.dtype}{list(tensor.shape)} strides {tensor.stride()} "
                f"at {tensor.storage_offset()} in {Mirrors.key(tensor):#x}"
            )

        operands = mapped(describe, [*self.arguments, *self.outs], repr)
        settings = f"{self.device}, {self.mode}, deterministic={self.deterministic}"
        settings += ", on a side stream" * self.on_side_stream
        return "\n  ".join([f"{self.op} ({settings})", *(str(each)[:600] for each in operands)])

    @property
    def written(self):
        return self.arguments[:1] if self.draw.in_place else self.outs

    def run(self, arenas=None, reach=None):
        """With `arenas`, for inputs and for outputs, offsets pass `reach(tensor)` bytes."""
        draw = self.draw
        self.arguments = list(self.row.arguments(draw))
        if draw.in_place:
            self.arguments[0] = laid_out(draw, self.arguments[0], filler=noise)
        elif draw.has_out:
            expected = self.reference()
            self.outs = [self.blank_for(result) for result in expected]
        if self.may_alias and arenas is None:
            self.alias()
        if not draw.has_out:
            expected = self.reference()

        mirrors = Mirrors(lambda tensor: self.mirror(tensor, arenas, reach))
        bad = self.spoil_an_index() if draw.chance(self.chance_of_fault) else None
        mapped(mirrors, [self.arguments, self.outs])  # copies them, on the default stream
        stream = on_side_stream() if self.on_side_stream else nullcontext()
        with surefoot_simulator.shuffled(self.shuffle), stream:
            if bad is not None:
                return self.check_refusal(mirrors, bad)
            try:
                with self.route():
                    results = self.call_surefoot(mirrors)
            except RuntimeError as error:
                if not self.is_aliased:
                    raise
                return self.check_stock_refuses_too(mirrors, error)
            self.check_results(mirrors, results, expected)
        if arenas is None and not self.written:
            self.check_strides(results)

    def reference(self, is_late=False):
        def copy(tensor):
            tensor = tensor.clone(memory_format=torch.contiguous_format)
            return tensor if self.row.moves_only else widened(tensor)

        arguments = mapped(copy, self.arguments, lambda marked: copy(marked.tensor))
        if reference := (is_late and self.row.late_reference) or self.row.reference:
            return as_list(reference(*arguments))
        return as_list(self.call(self.row.overloads[0], arguments))

    def call(self, op, arguments, outs=()):
        return self.row.call(op, *arguments) if self.row.call else invoke(op, arguments, outs)

    def dtype_of(self, expected):
        if self.row.moves_only or not is_inexact(expected):
            return expected.dtype
        return self.row.dtype or next(filter(is_inexact, tensors_in(self.arguments))).dtype

    def blank_for(self, expected):
        """An out= argument. Some are empty, for the op to resize."""
        blank = torch.ones(expected.shape, dtype=self.dtype_of(expected))
        if self.row.route is Route.STOCK:  # several of its kernels take `out` to be contiguous
            return blank
        if self.draw.chance(0.1):
            blank = blank.new_ones(0)
        return laid_out(self.draw, blank, filler=noise)

    def alias(self):
        """Moves an input into the storage of the first written tensor. It keeps its values."""
        draw, target = self.draw, self.written[0]
        inputs = [
            tensor
            for tensor in tensors_in(self.arguments)
            if tensor is not target and tensor.dtype == target.dtype and tensor.numel()
        ]
        if not inputs or not target.numel():
            return
        source = draw.choice(inputs)
        if source.shape == target.shape and draw.chance():
            new_target = laid_out(draw, source, filler=noise)
            new_source = new_target if draw.chance() else new_target.detach()
        else:
            spans = [span_of(each.shape, each.stride()) for each in (target, source)]
            offsets = [draw.choice([0, 1, draw.randint(0, span)]) for span in reversed(spans)]
            storage = noise(sum(spans) + 1, target.dtype)
            new_target = placed(target, storage, target.stride(), offsets[0])
            new_source = placed(source, storage, source.stride(), offsets[1])
        moved = {id(target): new_target, id(source): new_source}
        self.arguments, self.outs = mapped(
            lambda tensor: moved.get(id(tensor), tensor),
            [self.arguments, self.outs],
            lambda marked: marked,
        )
        self.is_aliased = True

    def spoil_an_index(self):
        """Puts one index out of bounds, and returns its value."""
        operands = tensors_in([self.arguments, self.outs])
        if self.is_aliased or not self.draw.indices or not all(map(torch.numel, operands)):
            return None
        index, bound = self.draw.choice(self.draw.indices)
        if not index.numel():
            return None
        value = self.draw.choice([bound, -bound - 2, torch.iinfo(index.dtype).max])
        place = tuple(map(self.draw.randrange, index.shape))
        index[place] = self.row.stand_in(*self.arguments)
        if not self.written:
            self.late_results = self.reference(is_late=True)
            self.late_arguments = mapped(torch.clone, self.arguments)
        index[place] = value
        return value

    def mirror(self, tensor, arenas, reach):
        dims = dims_to_stretch(tensor) if arenas and self.device == "cuda" else []
        if not dims or self.draw.chance(0.2):
            return Mirror(tensor, self.device)
        arena = arenas[any(tensor is each for each in self.written)]
        reach_bytes = min(reach(tensor), arena.reach_bytes)
        if self.row.sorts or (self.row.rivals and self.deterministic):
            # A sort numbers the elements, or their real parts, in 32 bits. The rest is stock's.
            reach_bytes = min(reach_bytes, 2**31 * tensor.dtype.to_real().itemsize)
        return FarMirror(tensor, self.draw.choice(dims), arena, reach_bytes)

    def route(self):
        name = self.row.reaches or self.op._schema.name
        if self.device == "cpu" or self.row.route is Route.PASSED_ON:
            return served()
        return served(name) if self.row.route is Route.OURS else served(stock=[name])

    def call_surefoot(self, mirrors):
        with determinism(self.deterministic), surefoot.guard(self.mode):
            return as_list(self.call(self.op, *mapped(mirrors, [self.arguments, self.outs])))

    def check_refusal(self, mirrors, bad, checks_values=True):
        """Nothing is written, and what a call returns before its error is that of the stand-in."""
        operands, results = mapped(mirrors, [self.arguments, self.outs]), None
        with (
            pytest.raises(surefoot.BoundsError) as caught,
            surefoot_simulator.lazy(gpu_seconds=0.005),
            determinism(self.deterministic),
            surefoot.guard(self.mode),
        ):
            results = as_list(self.call(self.op, *operands))
        assert caught.value.value == bad, f"not about {bad}: {caught.value}"
        assert results is None or self.mode == "deferred"
        mirrors.read_back()
        self.has_checked_stand_in = results is not None
        if results and not self.written and checks_values:
            self.arguments = self.late_arguments
            self.compare(list(map(to_cpu, results)), self.late_results)

    def check_stock_refuses_too(self, mirrors, error):
        mirrors.read_back()
        with pytest.raises(type(error), match="memory location"):
            self.call(self.op, *mapped(mirrors, [self.arguments, self.outs]))

    def check_results(self, mirrors, results, expected):
        for given, result in zip(self.written, results, strict=False):
            assert result is mirrors(given), "the result is not the tensor that was given"
        self.compare(mirrors.read_back(self.written) or list(map(to_cpu, results)), expected)

    def compare(self, actual, expected):
        for ours, exact in zip(actual, expected, strict=True):
            assert (ours.shape, ours.dtype) == (exact.shape, self.dtype_of(exact)), (
                f"{ours.dtype}{list(ours.shape)}, not {self.dtype_of(exact)}{list(exact.shape)}"
            )
            if self.row.rivals and not self.deterministic:
                exact = self.with_winners(ours, exact)
            self.check_values(ours, exact.detach())

    def with_winners(self, ours, exact):
        """Of several values that were written to one element, any may be the one that stayed."""
        numbers = torch.arange(exact.numel()).view(exact.shape)
        targets, rivals = self.row.rivals(numbers, *mapped(torch.clone, self.arguments[1:]))
        targets, rivals = targets.flatten(), rivals.flatten()
        kept = ours.flatten()[targets]
        won = torch.isclose(kept, rivals, 0, 0, True) if is_inexact(kept) else kept == rivals
        if kept.is_complex():  # isclose takes no infinite complex number for itself
            won = torch.isclose(*map(torch.view_as_real, (kept, rivals)), 0, 0, True).all(-1)
        return exact.flatten().index_put([targets[won]], rivals[won]).view(exact.shape)

    def check_values(self, ours, exact):
        rounded = exact.to(ours.dtype)
        if torch.equal(ours, rounded):
            return
        if ours.is_complex():
            ours, exact, rounded = map(torch.view_as_real, (ours, exact, rounded))
        rtol = atol = 0
        if not self.row.moves_only and is_inexact(ours):
            exact = exact.where(rounded.isfinite(), rounded)
            largest = max(exact.nan_to_num(0, 0, 0).abs().max().item(), 1)
            accumulator = torch.promote_types(ours.dtype, torch.float32)
            rtol = torch.finfo(ours.dtype).eps / 2
            atol = self.row.slack * torch.finfo(accumulator).eps * largest
        ours = ours.to(exact.dtype)
        if not torch.allclose(ours, exact, rtol, atol, equal_nan=True) or not is_inexact(ours):
            torch.testing.assert_close(ours, exact, rtol=rtol, atol=atol, equal_nan=True)

    def check_strides(self, results):
        if self.row.strides_as_on is None:
            return
        copies = Mirrors(lambda tensor: Mirror(tensor, self.row.strides_as_on))
        arguments = mapped(copies, self.arguments)
        for ours, stock in zip(results, as_list(self.call(self.op, arguments)), strict=True):
            assert not ours.numel() or real_strides(ours) == real_strides(stock), (
                f"{list(ours.shape)} has strides {ours.stride()}, and stock's {stock.stride()}"
            )
