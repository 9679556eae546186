import pytest

import surefoot_simulator
from bench.published import POINTS
from support import needs_torch
from surefoot_simulator import Kernel, Profile
from surefoot_simulator.time_model import card_named


@needs_torch(2, 10)  # for the kernels that were timed
@pytest.mark.skipif(not surefoot_simulator.active(), reason="only the simulator counts")
@pytest.mark.parametrize("point", POINTS, ids=lambda point: point.name)
def test_an_estimate_is_near_the_published_time(point):
    assert 0.65 <= point.microseconds / point.estimate() <= 1.5


def test_registers_decide_how_many_blocks_wait_side_by_side():
    def latency(registers):
        profile = Profile(blocks=132 * 8, threads=256, registers=registers, path_trips=132 * 8)
        return Kernel(name="", profile=profile).limits()["latency"]

    assert latency(32) == pytest.approx(0.35)
    assert latency(64) == pytest.approx(2 * 0.35 + 0.28)


def test_doubles_run_at_the_rate_of_the_card():
    def cycles(card):
        profile = Profile(blocks=1, threads=32, double_instructions=1000)
        each = card_named(card)
        microseconds = Kernel(name="", profile=profile).limits(card)["sm"]
        return microseconds * 1000 * each.gigahertz * each.multiprocessors

    rates = [cycles(card) for card in ("H100", "A100", "RTX 4090", "T4")]
    assert rates == pytest.approx([500, 1000, 16000, 16000])


def test_a_card_is_named_in_any_case_and_spacing():
    assert card_named(" rtx4090") is card_named("RTX 4090")
    with pytest.raises(ValueError, match=r"'V100'.*H100"):
        card_named("V100")
