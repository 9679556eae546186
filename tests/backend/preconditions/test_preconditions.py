"""Ops that keep stock's kernel, behind a check."""

import pytest
import torch
import torch.nn.functional as F

import surefoot
from support import assert_cuda_works, assert_mentions, served

NAN = float("nan")


def ctc(targets):
    log_probs = torch.linspace(0, 3, 60, device=targets.device).view(6, 2, 5).log_softmax(-1)
    return F.ctc_loss(log_probs, targets, (6, 6), (2, 1))


def ones(like, *shape):
    return torch.ones(shape, device=like.device)


# The op, a call of one tensor, a good and a bad value for it, and what the message must say.
CASES = [
    ("multinomial", lambda t: t.multinomial(1), [0.0, 2], [1, NAN], ["nan", "[1]"]),
    ("multinomial", lambda t: t.multinomial(3, True), [0.0, 2], [-0.5, 1], [-0.5, "[0]"]),
    ("multinomial", lambda t: t.multinomial(1), [[0.0, 2]], [[1.0, 1], [0, 0]], ["row 1"]),
    ("_assert_async", lambda t: torch._assert_async(t, "no luck"), 1, 0, ["no luck"]),
    (
        "binary_cross_entropy",
        lambda t: F.binary_cross_entropy(t, ones(t, 2)),
        [0.5, 1],
        [0.5, 1.25],
        [1.25, "input"],
    ),
    (
        "binary_cross_entropy",
        lambda t: F.binary_cross_entropy(ones(t, 2) / 2, t),
        [0.0, 1],
        [255.0, 1],
        [255, "target"],
    ),
    ("repeat_interleave", lambda t: t.repeat_interleave(t, output_size=3), [1, 2], [5, -2], [-2]),
    ("repeat_interleave", lambda t: t.repeat_interleave(t, output_size=3), [1, 2], [4, 3], [3, 7]),
    ("max_unpool2d", lambda t: F.max_unpool1d(ones(t, 1, 2), t, 2), [[0, 3]], [[0, 41]], [41, 4]),
    (
        "max_unpool3d",
        lambda t: F.max_unpool3d(ones(t, 1, 1, 1, 1), t, 2),
        [[[[7]]]],
        [[[[8]]]],
        [8],
    ),
    ("multi_margin_loss", lambda t: F.multi_margin_loss(ones(t, 2, 6), t), [0, 5], [0, 9], [9, 6]),
    (
        "multilabel_margin_loss_forward",
        lambda t: F.multilabel_margin_loss(ones(t, 3), t),
        [2, -1, 0],
        [7, -1, 0],
        [7, 3],
    ),
    ("_ctc_loss", ctc, [[1, 4], [2, -100]], [[1, 17], [2, -100]], [17, 5, "[0, 1]"]),
    ("_ctc_loss", ctc, [1, 4, 2], [1, 4, -3], [-3, 5]),
]


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize(("op", "call", "good", "bad", "facts"), CASES, ids=[c[0] for c in CASES])
def test_assert_becomes_an_exception(op, call, good, bad, facts, mode):
    with surefoot.guard(mode):
        with pytest.raises(RuntimeError) as caught:
            call(torch.tensor(bad).cuda())
        assert_mentions(caught.value, op, "test_preconditions.py", *facts)
        assert_cuda_works()
        with served(stock=[f"aten::{op}"]):
            actual = call(torch.tensor(good).cuda())
    torch.testing.assert_close(actual, call(torch.tensor(good)), check_device=False)
