"""The random choices from which a row builds the arguments of one call."""

import math
import random

import torch

from layouts import ALL_DTYPES, laid_out, values

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12]
# Where a planner or CUB changes its mind: words in a run, indices in a self-checked write, entries
# in a pass of a sort, and so on. Sizes fall on these, and on either side.
THRESHOLDS = [16, 24, 32, 48, 64, 96, 128, 256, 512, 768, 1024, 2048, 4096, 5120, 8192, 32768]
THRESHOLDS += [65536, 132 * 2048]  # the last is a full wave of threads
# The most elements that a call's largest tensor should have, and how often each is taken.
BUDGETS = {150: 30, 1200: 50, 9000: 18, 40_000: 2, 400_000: 0.1}
SPECIAL_VALUES = [math.nan, math.inf, -math.inf, -0.0]


class Draw(random.Random):
    """Its tensors are on the CPU, each in a layout of its own."""

    def __new__(cls, *_, **__):  # before Python 3.11, Random's own takes only a seed
        return super().__new__(cls)

    def __init__(self, seed, moves_only):
        super().__init__(seed)
        torch.default_generator.manual_seed(self.getrandbits(32))
        self.moves_only = moves_only
        self.budget = self.choices([*BUDGETS], [*BUDGETS.values()])[0]
        self.has_special_values = self.chance(0.15)
        self.favoured_dtypes = []
        self.in_place = self.has_out = False
        self.indices = []  # with their bounds

    def chance(self, probability=0.5):
        return self.random() < probability

    def dtype(self, among=ALL_DTYPES):
        favoured = [dtype for dtype in self.favoured_dtypes if dtype in among]
        return self.choice(favoured if favoured and self.chance() else among)

    def index_dtype(self):
        return self.choice([torch.int64, torch.int64, torch.int32])

    def size(self, limit, long=0.5, empty=0.02):
        """At most `limit`, or 1. `long` and `empty` are chances."""
        if self.chance(empty):
            return 0
        within = [size for size in THRESHOLDS if size < limit]
        if not within or not self.chance(long):
            return max(min(self.choice(SMALL_SIZES), limit), 1)
        size = self.choice(within[-4:] if self.chance() else within)
        return size + self.choice([-1, 0, 0, 1, -self.randrange(size // 2)])

    def shape(self, rank, empty=0.02):
        """One dimension is likely to be long, most often the last."""
        order = self.sample(range(rank), rank)
        if self.chance(0.4):
            order.sort(key=lambda dim: dim != rank - 1)
        shape, room = [1] * rank, self.budget
        for turn, dim in enumerate(order):
            spared = 2 ** (rank - 1 - turn)
            shape[dim] = self.size(room // spared, 0.3 if turn else 0.7, empty)
            room //= max(shape[dim], 1)
        return shape

    def rank(self, lowest=0):
        return max(self.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5]), lowest)

    def dim(self, rank):
        return self.randrange(-max(rank, 1), max(rank, 1))

    def count(self, bound, elements_each=1):
        """How many indices below `bound` to use."""
        return self.size(self.budget // max(elements_each, 1)) if bound else 0

    def broadcastable(self, shape):
        """A shape that expands to `shape`."""
        if self.chance(0.6):
            return list(shape)
        own = [1 if size and self.chance(0.4) else size for size in shape]
        while own[:1] == [1] and self.chance():
            del own[0]
        return own

    def exactly(self, tensor):
        return laid_out(self, tensor)

    def like(self, tensor):
        """Its values are among `tensor`'s, but strides of 0 and overlaps may repeat some."""
        return laid_out(self, tensor, may_repeat=True)

    def data(self, shape, dtype, finite=False):
        """For an op that computes, floats have few enough bits that sums are exact in any order."""
        tensor = values(shape, dtype)
        if not (dtype.is_floating_point or dtype.is_complex):
            return self.like(tensor)
        parts = torch.view_as_real(tensor) if dtype.is_complex else tensor
        if not self.moves_only:
            unit = 2.0 ** (30 if parts.dtype == torch.float64 else 6)
            parts.mul_(unit).round_().div_(unit)
        if self.has_special_values and not finite and tensor.numel():
            for _ in range(self.randint(1, 3)):
                parts.view(-1)[self.randrange(parts.numel())] = self.choice(SPECIAL_VALUES)
        return self.like(tensor)

    def among(self, choices, shape, dtype):
        return self.like(torch.tensor(choices).to(dtype)[torch.randint(len(choices), shape)])

    def scalar(self, dtype):
        if dtype.is_floating_point and self.has_special_values:
            return self.choice(SPECIAL_VALUES)
        return values([], dtype).item()

    def index_values(self, shape, bound, wraps=False):
        """Uniform, skewed, sorted, all alike, or all at the two ends."""
        index, style = torch.randint(max(bound, 1), shape), self.random()
        if style < 0.2:
            index = (torch.rand(shape, dtype=torch.float64) ** 4 * bound).long()
        elif style < 0.3:
            index = index.flatten().sort().values.view(shape)
        elif style < 0.35:
            index.fill_(self.randrange(max(bound, 1)))
        elif style < 0.45:
            index = index % 2 * (bound - 1)
        return index - bound * torch.randint(2, shape) if wraps and self.chance() else index

    def index(self, shape, bound, dtype=None, wraps=False):
        index = self.like(self.index_values(shape, bound, wraps).to(dtype or self.index_dtype()))
        self.indices.append((index, bound))
        return index

    def as_index(self, tensor, bound):
        index = self.exactly(tensor)
        self.indices.append((index, bound))
        return index

    def mask(self, shape):
        return self.like(torch.rand(shape) < self.choice([0, 0.05, 0.5, 0.5, 0.9, 1]))
