"""A malformed call fails as it does in stock."""

import pytest

from opinfo import compare_errors, full_name, op_infos

# Every OpInfo with error inputs that reaches an op of ours.
NAMES = [
    *("gather", "index_add", "index_select", "scatter", "scatter_add", "take"),
    *("masked_fill", "masked_scatter", "masked_select", "nn.functional.embedding"),
    *("cat", "dstack", "hstack", "vstack", "_chunk_cat", "item", "mean", "multinomial"),
    *(
        f"nn.functional.{pool}{rank}d"
        for pool in ("avg_pool", "adaptive_avg_pool", "max_pool", "adaptive_max_pool", "max_unpool")
        for rank in (1, 2, 3)
    ),
    *("nn.functional.cross_entropy", "nn.functional.interpolate", "roll"),
    *("nn.functional.multi_margin_loss", "nn.functional.multilabel_margin_loss"),
]
OPS = [op for op in op_infos(*NAMES) if op.error_inputs_func]


@pytest.mark.parametrize("op", OPS, ids=full_name)
def test_errors_are_stocks(op):
    compare_errors(op)
