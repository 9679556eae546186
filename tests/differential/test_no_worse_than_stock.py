"""Every op, with an operand or a setting that stock copes with."""

import re
from contextlib import contextmanager, nullcontext

import pytest
import torch

import surefoot
from differential.case import Case, mapped, tensors_in
from differential.rows import ROWS
from support import assert_cuda_works

pytestmark = pytest.mark.filterwarnings("ignore:.*(in beta|deprecated|was resized|prototype)")

# These only look for a fault, or move an index, on the way to stock.
UNTOUCHED = {"copy", "item"}


def calls_of(name, device, count):
    """Each of the op's forms in turn, with no empty operand."""
    for seed in range(200):
        case = Case(name, ROWS[name], seed)
        case.arguments = list(case.row.arguments(case.draw))
        if case.draw.has_out:
            case.outs = [
                torch.ones(each.shape, dtype=case.dtype_of(each)) for each in case.reference()
            ]
        operands = mapped(
            lambda tensor: tensor.to(device, copy=True, memory_format=torch.contiguous_format),
            [case.arguments, case.outs],
        )
        if all(map(torch.numel, tensors_in(operands))):
            yield case, operands
            if (count := count - 1) == 0:
                return
    raise AssertionError(f"{name} draws too few calls")


def is_only_a_shape(op, position):
    name = op._schema.name
    if name == "aten::_gather_sparse_backward":
        return position == 0
    return position == 1 and name.endswith("_backward") and re.search("_pool|nll|_pad", name)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("name", sorted(ROWS.keys() - UNTOUCHED))
def test_a_storage_that_is_too_small_is_an_error(name, device):
    for case, operands in calls_of(name, device, 3):
        for position, victim in enumerate(tensors_in(operands)):
            if is_only_a_shape(case.op, position):
                continue
            for missing_bytes in 1, victim.nbytes:
                short = victim.clone()
                short.untyped_storage().resize_(victim.nbytes - missing_bytes)
                given = mapped(lambda each, v=victim, s=short: s if each is v else each, operands)
                try:
                    with surefoot.guard():
                        case.call(case.op, *given)
                    message = "no error"
                except RuntimeError as error:
                    message = str(error)
                del short, given  # pytest would print them
                assert "storage" in message, f"operand {position} of {case}"
    assert_cuda_works()


@contextmanager
def waits_forbidden():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", ROWS)
def test_our_waits_do_not_trip_the_sync_debug_mode(name):
    def trips(case, operands, scope):
        try:
            with waits_forbidden(), scope:
                case.call(case.op, *operands)
        except RuntimeError as error:
            if "synchronizing" not in str(error):
                return None  # stock may lack the type, on the simulator
            return True
        return False

    for case, operands in calls_of(name, "cuda", 3):
        for mode in "strict", "deferred":
            ours = trips(case, operands, surefoot.guard(mode))
            assert ours is False or trips(case, operands, nullcontext()) is not False, str(case)
            assert not (ours and case.op.namespace == "surefoot"), str(case)
