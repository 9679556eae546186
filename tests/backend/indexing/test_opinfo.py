import pytest
import torch

from opinfo import compare_with_cpu, full_name, op_infos
from support import served

# For each OpInfo, the op of ours that it must reach.
REACHES = {
    "__getitem__": "aten::index",
    "gather": "aten::gather",
    "index_add": "aten::index_add",
    "index_copy": "aten::index_copy",
    "index_fill": "aten::index_fill",
    "index_put": "aten::index_put",
    "index_reduce": "aten::index_reduce",
    "index_select": "aten::index_select",
    "masked_scatter": "aten::masked_scatter",
    "masked_select": "aten::masked_select",
    "nn.functional.cross_entropy": "aten::cross_entropy_loss",
    "nn.functional.embedding": "aten::embedding",
    "nn.functional.embedding_bag": "aten::_embedding_bag_forward_only",
    "nn.functional.nll_loss": "aten::nll_loss2d_forward",
    "nn.functional.one_hot": "aten::one_hot",
    "put": "aten::put",
    "scatter": "aten::scatter",
    "scatter_add": "aten::scatter_add",
    "scatter_reduce": "aten::scatter_reduce",
    "take": "aten::take",
    "take_along_dim": "aten::take_along_dim",
}
# With a gradient to compute, these arrive as other ops.
REACHES_WITH_GRADIENTS = {
    **REACHES,
    "nn.functional.cross_entropy": "surefoot::cross_entropy_backward",
    "nn.functional.embedding": "aten::embedding_dense_backward",
    "nn.functional.embedding_bag": "aten::_embedding_bag_backward",
    "nn.functional.nll_loss": "aten::nll_loss2d_backward",
    "take_along_dim": "aten::gather",
}
OPS = op_infos(*REACHES)
DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
]


# Their Python or composite parts run stock kernels: a softmax, a range, a maximum.
MIXED = {"nn.functional.cross_entropy", "nn.functional.embedding_bag", "nn.functional.one_hot"}


def cases(dtypes, marks=()):
    return [
        pytest.param(
            op, dtype, id=f"{full_name(op)}-{dtype}", marks=() if op.name in MIXED else marks
        )
        for op in OPS
        for dtype in dtypes
        if op.supports_dtype(dtype, "cuda") and op.supports_dtype(dtype, "cpu")
    ]


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize(("op", "dtype"), cases(DTYPES, pytest.mark.ours_only))
def test_forward(op, dtype, offset):
    with served(REACHES[op.name]):
        compare_with_cpu(op, dtype, offset)


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize(("op", "dtype"), cases([torch.float32, torch.float64]))
def test_backward(op, dtype, offset):
    with served(REACHES_WITH_GRADIENTS[op.name]):
        compare_with_cpu(op, dtype, offset, gradients=True)


@pytest.mark.parametrize(("op", "dtype"), cases([torch.float32, torch.int64]))
def test_under_the_deterministic_flag(op, dtype, deterministic):
    with served(REACHES[op.name]):
        compare_with_cpu(op, dtype, 1)
