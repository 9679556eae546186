"""Scalar arguments are converted to the tensor's type as stock converts them."""

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import surefoot
from support import served

TOO_LARGE = {
    "index_fill_": lambda x, i, value: x.index_fill_(0, i, value),
    "scatter_": lambda x, i, value: x.scatter_(0, i, value),
    "scatter_ with add": lambda x, i, value: x.scatter_(0, i, value, reduce="add"),
    "index_add_": lambda x, i, value: x.index_add_(0, i, x[:2] + 1, alpha=value),
    "pad_sequence": lambda x, i, value: pad_sequence([x, x[:1]], padding_value=value),
}


@pytest.mark.parametrize(
    ("dtype", "value"), [(torch.half, -1e9), (torch.bfloat16, 1e300), (torch.int8, 300)], ids=str
)
@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_value_that_does_not_fit_is_refused(name, dtype, value):
    x, index = torch.zeros(3, dtype=dtype).cuda(), torch.tensor([0, 2]).cuda()
    with pytest.raises(RuntimeError, match="without overflow"):
        TOO_LARGE[name](x.clone(), index, value)
    with pytest.raises(RuntimeError, match="without overflow"), surefoot.guard():
        TOO_LARGE[name](x, index, value)
    assert not x.any()


@pytest.mark.parametrize("alpha", [0.5, 256])
def test_any_alpha_but_zero_is_true(alpha, enabled):
    x, index = torch.zeros(3, dtype=torch.bool).cuda(), torch.tensor([1]).cuda()
    with served("aten::index_add_"):
        x.index_add_(0, index, index.bool(), alpha=alpha)
    assert x.tolist() == [False, True, False]
