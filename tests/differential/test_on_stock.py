"""With SUREFOOT_STOCK=all, every op runs stock's kernel, and a bad index still never reaches it."""

import pytest
import torch

import surefoot
import surefoot_simulator
from differential.case import Case, mapped, tensors_in
from differential.memory import Mirror, Mirrors
from differential.row import Route
from differential.rows import ROWS
from surefoot._torch_internals import TORCH_VERSION

pytestmark = pytest.mark.filterwarnings("ignore:.*(in beta|deprecated|was resized)")

NAMES = [
    name
    for name, row in ROWS.items()
    if row.route is Route.OURS
    and row.overloads[0].namespace == "aten"
    and not row.arguments.__module__.endswith("preconditions")  # those kernels are the checks
]


def drawn(name, seed):
    """Stock's private ops take for granted that the public ones have packed their arguments."""
    case = Case(name, ROWS[name], seed)
    case.deterministic, case.device, packed = False, "cuda", {}

    def pack(tensor):
        dtype = torch.int64 if tensor.dtype == torch.int32 and "bag" in name else tensor.dtype
        return packed.setdefault(id(tensor), tensor.to(dtype).contiguous())

    arguments = case.row.arguments(case.draw)
    case.arguments = mapped(pack, arguments, lambda marked: marked)
    case.draw.indices = [
        (packed[id(i)], bound) for i, bound in case.draw.indices if id(i) in packed
    ]
    if case.draw.has_out:
        case.outs = [case.blank_for(result).contiguous() for result in case.reference()]
    return case


def is_beyond_stock(name, error):
    """An older torch refuses a type with a plain RuntimeError, and 2.5 some valid broadcasts."""
    if name == "index_put_accumulate" and TORCH_VERSION < (2, 6) and "expanded size" in str(error):
        return True
    return isinstance(error, NotImplementedError) or " not implemented for '" in str(error)


def is_mean(name, kernel):
    """A move turns stock's mean of only bad labels from NaN to 0."""
    return name.startswith(("nll_loss", "cross_entropy")) and "move_" in kernel


def mirrors():
    return Mirrors(lambda tensor: Mirror(tensor, "cuda"))


@pytest.mark.parametrize("name", NAMES)
def test_only_checks_are_ours(name, monkeypatch, request):
    monkeypatch.setenv("SUREFOOT_STOCK", "all")
    surefoot.stats(reset=True)
    for seed in range(request.config.getoption("cases") or 8):
        case = drawn(name, seed)
        if not all(map(torch.numel, tensors_in(case.arguments))):
            continue  # there is no kernel to choose
        # Stock lacks some of the types, and the negative indices of two ops.
        wraps_only_here = name in ("take_along_dim", "embedding_renorm")
        with surefoot_simulator.counting() as report:
            try:
                case.call_surefoot(mirrors())
            except RuntimeError as error:
                is_negative = wraps_only_here and getattr(error, "value", 0) < 0
                if not (is_negative or is_beyond_stock(name, error)):
                    raise
        ours = [kernel.name for kernel in report.kernels if "surefoot::kernels" in kernel.name]
        if case.written and case.mode == "deferred":  # a backup, and the move that may put it back
            ours = [each for each in ours if "move_" not in each]
        assert all("check_" in each or is_mean(name, each) for each in ours), (
            f"{ours} ran for {case}"
        )
        if not wraps_only_here and (bad := case.spoil_an_index()) is not None:
            case.check_refusal(mirrors(), bad, checks_values=False)  # it rounds in its own way
    assert any(counts["stock"] for counts in surefoot.stats().values())
