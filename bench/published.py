"""Published times of stock's kernels, replayed on the simulator to measure the time model's error.

A call that is too large is counted at a fraction of its size, and its counts are multiplied.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, float16

import surefoot_simulator
from bench.inputs import data, distinct, uniform
from bench.workload import Problem
from bench.workloads import kinds
from surefoot_simulator import Kernel

SOURCES = {
    "TileOPs 1687": "https://github.com/tile-ai/TileOPs/pull/1687",
    "TileOPs 1809": "https://github.com/tile-ai/TileOPs/pull/1809",
    "TileOPs report": "https://github.com/tile-ai/TileOPs.github.io/blob/"
    "d0497efea87371b0564bbbbf8fb3ce7b192a4be3/benchmarks/norm-conv-pool/index.html",
    "vLLM 34917": "https://github.com/vllm-project/vllm/pull/34917",
    "torch-xpu-ops 1764": "https://github.com/intel/torch-xpu-ops/issues/1764",
    "SGLang 16273": "https://github.com/sgl-project/sglang/pull/16273",
    "MLX 3794": "https://github.com/ml-explore/mlx/pull/3794",
    "FlagGems 5610": "https://github.com/flagos-ai/FlagGems/pull/5610",
    "xFormers 780": "https://github.com/facebookresearch/xformers/issues/780",
    "PyTorch 167834": "https://github.com/pytorch/pytorch/pull/167834",
    "PyTorch 183594": "https://github.com/pytorch/pytorch/pull/183594",
    "PyTorch 183950": "https://github.com/pytorch/pytorch/pull/183950",
}


@dataclass(frozen=True)
class Point:
    name: str
    card: str
    microseconds: float
    source: str
    make: Callable[[], Problem]
    factor: float = 1  # from the counted size to the published one
    most_blocks: int = 2**31  # where stock's grid stops growing with the size
    has_hot_row: bool = False  # one row's share of the atomics is fixed, so they grow too

    def grown(self, kernel: Kernel) -> Kernel:
        def times(record: object, *names: str) -> dict[str, int]:
            return {name: round(getattr(record, name) * self.factor) for name in names}

        totals = "blocks", "lines", "fill_sectors", "parameter_replays", "double_instructions"
        paths = "path_instructions", "path_trips"
        hot = ["hottest_atomics"] if self.has_hot_row else []
        profile = dataclasses.replace(
            kernel.profile, **times(kernel.profile, *totals, *paths, *hot)
        )
        profile.blocks = min(profile.blocks, self.most_blocks)
        counts = times(kernel, "instructions", "dram_sectors", "load_sectors", "store_sectors")
        return dataclasses.replace(kernel, profile=profile, **counts)  # type: ignore[arg-type]

    def estimate(self) -> float:
        torch.manual_seed(0)
        problem = self.make()
        inputs = problem.fresh_inputs()
        with surefoot_simulator.counting() as report:
            problem.call(*inputs)
        return sum(self.grown(kernel).microseconds(self.card) for kernel in report.kernels)


def pool(
    function: Callable[..., Tensor], dtype: torch.dtype, sizes: list[int], *arguments: object
) -> Callable[[], Problem]:
    return lambda: Problem(lambda x: function(x, *arguments), [data(*sizes, dtype=dtype)], 0)


def latent_heads(tokens: int) -> Callable[[], Problem]:
    def make() -> Problem:
        latent = data(128, tokens, 512, dtype=bfloat16).transpose(0, 1)
        return kinds.joined(torch.cat, [latent, data(tokens, 128, 64, dtype=bfloat16)], -1)

    return make


def dense_block() -> Problem:
    widths, layout = [512] + [32] * 15, torch.channels_last
    parts = [data(32, width, 7, 7, dtype=float16, layout=layout) for width in widths]
    return kinds.joined(torch.cat, parts, 1)


def cache_write() -> Problem:
    cache, new = (data(rows, 512, dtype=bfloat16) for rows in (4096, 2048))
    return kinds.rows_written(cache, distinct(2048, 4096), new)


def expert_rows() -> Problem:
    tokens = data(128, 2048, dtype=bfloat16)
    return kinds.rows_read(lambda x, ids: x[ids], tokens, torch.randperm(1024) // 8)


def bags(table: Tensor, ids: Tensor, length: int) -> Problem:
    inputs = ids, table, torch.arange(0, len(ids), length)
    return Problem(lambda ids, x, at: F.embedding_bag(ids, x, at, mode="sum"), inputs, 0)


def residual_add() -> Problem:
    x, rows = (data(count, 16, 1536, dtype=float16) for count in (48, 28))
    inputs = x, torch.arange(28), rows
    return Problem(lambda x, ids, rows: x.index_add(0, ids, rows, alpha=0.73), inputs, 0)


def minimum(dtype: torch.dtype) -> Callable[[], Problem]:
    def call(x: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
        return x.scatter_reduce_(0, ids.expand_as(rows), rows, "amin")

    def make() -> Problem:
        x, rows = ((1000 * data(count, 128)).to(dtype) for count in (1000, 5000))
        return Problem(call, [x, uniform(1000, 5000, 1), rows], 0)

    return make


def hot_row(dtype: torch.dtype) -> Callable[[], Problem]:
    def make() -> Problem:
        x, rows = (data(count, 128, dtype=dtype) for count in (1720, 7770))
        ids = uniform(len(x), len(rows))
        ids[: len(ids) // 2] = 0
        return kinds.rows_summed(kinds.index_add, x, ids, rows)

    return make


# fmt: off
_POOLS = [
    ("pool1d_audio", 15.7, "TileOPs 1687", pool(F.avg_pool1d, float16, [4, 128, 4096], 3, 2, 1)),
    ("pool1d_ceil", 5.7, "TileOPs 1687",
     pool(F.avg_pool1d, bfloat16, [2, 128, 2048], 4, 2, 1, True, False)),
    ("pool2d_3x3", 9.1, "TileOPs report", pool(F.avg_pool2d, float16, [2, 64, 112, 112], 3, 2, 1)),
    ("pool2d_5x5", 9.8, "TileOPs report", pool(F.avg_pool2d, float16, [2, 128, 56, 56], 5, 2, 2)),
    ("pool2d_ceil", 7.7, "TileOPs report",
     pool(F.avg_pool2d, bfloat16, [3, 96, 55, 57], (3, 5), 2, (1, 2), True, False, 7)),
    ("pool3d_2x2x2", 10.4, "TileOPs 1687", pool(F.avg_pool3d, float16, [1, 32, 16, 56, 56], 2)),
    ("pool3d_ceil", 11.8, "TileOPs 1687",
     pool(F.avg_pool3d, float16, [2, 64, 8, 28, 28], (2, 3, 3), 2, 1, True, False)),
    ("pool3d_divisor", 5.5, "TileOPs 1687",
     pool(F.avg_pool3d, bfloat16, [2, 24, 10, 20, 22], (2, 2, 3), 2, (0, 1, 1), False, True, 7)),
    ("adaptive_1", 7.7, "TileOPs 1809", pool(F.adaptive_avg_pool2d, float16, [8, 2048, 7, 7], 1)),
    ("adaptive_6", 11.1, "TileOPs 1809", pool(F.adaptive_avg_pool2d, float16, [2, 128, 56, 56], 6)),
    ("adaptive_7", 9.6, "TileOPs 1809", pool(F.adaptive_avg_pool2d, bfloat16, [2, 64, 55, 57], 7)),
]
POINTS = [
    *(Point(name, "H200", *rest) for name, *rest in _POOLS),  # type: ignore[arg-type]
    Point("pool1d_long", "H200", 59.6, "TileOPs 1687",
          pool(F.avg_pool1d, float16, [2, 32, 32000], 5, 4, 2), factor=8),
    Point("cat_heads_8", "B300", 5.1, "vLLM 34917", latent_heads(8), most_blocks=4 * 148),
    Point("cat_heads_32", "B300", 13.8, "vLLM 34917", latent_heads(32), most_blocks=4 * 148),
    Point("cat_heads_8192", "B300", 3102, "vLLM 34917", latent_heads(32), 256, 4 * 148),
    Point("cat_dense_block", "RTX 4080", 700, "torch-xpu-ops 1764", dense_block, 64, 64 * 76),
    # These two times are for keys and values together.
    Point("cache_write_2048", "B200", 10.3, "SGLang 16273", cache_write, factor=2),
    Point("cache_write_16384", "B200", 70.5, "SGLang 16273", cache_write, factor=16),
    Point("expert_rows", "B200", 186, "MLX 3794", expert_rows, factor=128),
    Point("bags_of_150", "H100", 106, "PyTorch 167834",
          lambda: bags(data(9600, 128), torch.randperm(9600), 150), 32, 1024),
    Point("bags_of_32", "H20", 103, "FlagGems 5610",
          lambda: bags(data(6250, 256, dtype=float16), uniform(6250, 16384), 32), 8, 1024),
    Point("residual_add", "A100", 280, "xFormers 780", residual_add, 257 / 16, 8 * 108),
    Point("amin_bfloat16", "GB200", 322, "PyTorch 183594", minimum(bfloat16), factor=100),
    Point("amin_int32", "GB200", 249, "PyTorch 183594", minimum(torch.int32), factor=100),
    # These two gave the time of a hot atomic, and had no part in the rest of the fit.
    Point("hot_row_float32", "B200", 19830, "PyTorch 183950",
          hot_row(torch.float32), 1000, 8 * 148, has_hot_row=True),
    Point("hot_row_bfloat16", "B200", 42450, "PyTorch 183950",
          hot_row(bfloat16), 1000, 8 * 148, has_hot_row=True),
]
# fmt: on
