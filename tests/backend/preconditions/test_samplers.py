"""bernoulli, poisson and multinomial: stock's samples, and no assert."""

import pytest
import torch
from torch import distributions

import surefoot
from late_faults import cuda, fault, lagging
from support import served
from surefoot_simulator import active, counting

NAN = float("nan")
DRAWS = {
    "bernoulli": torch.bernoulli,
    "bernoulli_": lambda p: torch.empty_like(p, dtype=torch.bool).bernoulli_(p),
    "bernoulli_ with gaps": lambda p: p.new_zeros(p.size(1), 2, len(p))[:, 0].T.bernoulli_(p),
    "bernoulli_ from the CPU": lambda p: torch.empty_like(p).bernoulli_(p.cpu()),
    "bernoulli into another type": lambda p: torch.bernoulli(p, out=p.new_empty(0).int()),
    "bernoulli into another device": lambda p: torch.bernoulli(p.cpu(), out=p.new_empty(0)),
    "poisson": torch.poisson,
    "multinomial of one": lambda p: p.multinomial(1, True),
    "multinomial of several": lambda p: p.multinomial(5),
    "multinomial with replacement": lambda p: p.multinomial(5, True),
    "multinomial of a vector": lambda p: p[0].multinomial(2),
}
LAYOUTS = {
    "contiguous": lambda x: x[:6, :20].contiguous(),
    "transposed": lambda x: x[:20, :6].contiguous().T,
    "with gaps": lambda x: x[:40:2, 1:7].T,
    "expanded": lambda x: x[0, :20].expand(6, 20),
}


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.double])
@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_gives_stocks_samples_in_any_layout_and_leaves_the_same_state(name, dtype):
    def drawn(weights):
        torch.manual_seed(1)
        samples = DRAWS[name](weights)
        return samples.tolist(), samples.stride(), torch.cuda.get_rng_state().tolist()

    for layout, lay_out in LAYOUTS.items():
        weights = lay_out(torch.rand(40, 40).to("cuda", dtype))
        expected = drawn(weights)
        for mode in "strict", "deferred":
            with served(stock=[f"aten::{name.split()[0]}"]), surefoot.guard(mode):
                assert drawn(weights) == expected, (layout, mode)


def test_the_given_generator_is_the_one_that_is_used():
    weights = torch.rand(3, 50).cuda()

    def drawn():
        generator = torch.Generator("cuda").manual_seed(5)
        draws = torch.bernoulli, torch.poisson, lambda p, **own: p.multinomial(4, **own)
        return [draw(weights, generator=generator).tolist() for draw in draws]

    expected = drawn()
    with surefoot.guard("deferred"):
        assert drawn() == expected


@pytest.mark.parametrize("kind", ["Bernoulli", "Poisson", "Categorical"])
def test_distributions_name_the_users_line(kind):
    made = getattr(distributions, kind)(cuda([0.5, NAN]), validate_args=False)
    with lagging(), fault("nan", "test_samplers.py"):
        made.sample((3,))
        surefoot.check()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_first_bad_value_is_the_first_in_row_major_order(layout):
    chances = LAYOUTS[layout](torch.rand(40, 40).cuda())
    chances[0, 9], chances[3, 2] = 2, -1
    count, value, position = (20, -1, (0, 2)) if layout == "expanded" else (120, 2, (0, 9))
    with surefoot.guard(), fault(f"2 of {count}") as caught:
        torch.bernoulli(chances)
    assert (caught.value.value, caught.value.position) == (value, position)
    assert not isinstance(caught.value, IndexError)


def test_until_the_error_a_bad_value_draws_0_and_the_others_are_untouched():
    chances, rates, weights = cuda([1, NAN, 1]), cuda([1e6, -1]), cuda([[0, 0, 1], [0, 1, NAN]])
    with lagging(), fault("bernoulli", "2 later"):
        samples = torch.bernoulli(chances), torch.poisson(rates), weights.multinomial(1)
        surefoot.check()
    assert samples[0].tolist() == [1, 0, 1] and samples[2].tolist() == [[2], [0]]
    assert samples[1].sign().tolist() == [1, 0]


@pytest.mark.parametrize(("total", "overflows"), [(64_000, False), (66_000, True)])
def test_a_sum_of_halves_is_refused_only_where_stock_needs_it(total, overflows):
    weights = torch.full([2000], total / 2000, dtype=torch.half).cuda()
    with surefoot.guard():
        assert weights.multinomial(3).lt(2000).all() and weights.multinomial(1, True) < 2000
        if overflows:
            with fault("overflow", total):
                weights.multinomial(3, True)
        else:
            assert weights.multinomial(3, True).lt(2000).all()


@pytest.mark.parametrize("shape", [(1, 70_001), (9, 3001), (300, 777)], ids=str)
def test_every_part_of_a_long_row_counts_once(shape):
    weights = torch.zeros(shape, dtype=torch.half)
    weights[:, 0], weights[-1] = 1, 128
    with surefoot.guard(), fault("overflow", f"row {shape[0] - 1}"):
        weights.cuda().multinomial(3, True)
    weights[-1] = 45_000 / shape[1]  # which overflows if half of it counts twice
    with surefoot.guard(), served(stock=["aten::multinomial"]):
        weights.cuda().multinomial(3, True)
    weights[-1, :-1] = 0
    with surefoot.guard():
        assert weights.cuda().multinomial(3, True)[-1].tolist() == [shape[1] - 1] * 3


@pytest.mark.skipif(not active(), reason="counts the simulator's trips to memory")
@pytest.mark.parametrize("shape", [(1, 131_072), (32, 4096)], ids=str)
def test_the_check_of_long_rows_waits_for_memory_only_a_few_times(shape):
    weights = torch.rand(shape).cuda()
    with surefoot.guard("deferred"), counting() as report:
        weights.multinomial(3, True)
    (check,) = (kernel for kernel in report.kernels if "check_rows" in kernel.name)
    assert check.profile.longest_trips < 6
