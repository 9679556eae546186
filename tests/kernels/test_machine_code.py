"""The sm_90 machine code of the kernels that large calls launch. The simulator sees only PTX."""

import pytest

import surefoot
import surefoot_simulator
from bench.machine_code import machine_code
from bench.workloads import WORKLOADS

pytestmark = pytest.mark.skipif(
    not surefoot_simulator.active(), reason="only the simulator names the kernels that a call runs"
)

LOADS, STORES = ("LDG",), ("STG",)
# A workload, and what its busiest kernel must do 16 bytes at a time. Interleaved narrow columns
# and planar pools are left out: they coalesce smaller words.
WIDE = {
    "embedding_wide": [LOADS, STORES],
    "rows_misaligned": [LOADS, STORES],
    "gather_tokens": [LOADS, STORES],
    "cache_update": [LOADS, STORES],
    "index_backward": [LOADS, STORES],
    "moe_expert_combine": [LOADS, STORES],
    "bag_max": [LOADS, STORES],
    "embedding_backward": [LOADS, STORES],
    "bag_sum": [LOADS, STORES],
    "cat_aligned": [LOADS, STORES],
    "cat_strided_heads": [LOADS, STORES],
    "stack_many": [LOADS, STORES],
    "pool_channels_last": [LOADS, STORES],
    "pool_backward_channels_last": [LOADS, STORES],
    "pool_global": [LOADS],
    "segment_mean": [LOADS],
    "segment_max": [LOADS],
    "segment_instance_norm": [LOADS, STORES],
}


def busiest_kernel(name):
    workload = next(each for each in WORKLOADS if each.title == name and each.family != "other_ids")
    problem = workload.problem(1, "cpu")
    inputs = problem.fresh_inputs()
    with surefoot.guard(), surefoot_simulator.counting() as report:
        (problem.surefoot_call or problem.call)(*inputs)
    return machine_code()[max(report.kernels, key=lambda kernel: kernel.dram_sectors).name]


@pytest.mark.parametrize("name", WIDE)
def test_hot_kernels_move_16_bytes_at_a_time(name):
    kernel = busiest_kernel(name)
    for operations in WIDE[name]:
        assert kernel.count(*operations, modifier="128"), f"no wide {operations} in {kernel.name}"


@pytest.mark.parametrize("template", ["scatter_rows", "scatter_singles", "scatter_binned"])
def test_atomic_sums_do_not_wait_for_an_answer(template):
    """The one atomic that returns a value claims the fault's report."""
    kernels = [each for each in machine_code().values() if each.template == f"indexing::{template}"]
    sums = [each for each in kernels if ", false" not in each.name]
    assert len(sums) >= 6
    for kernel in sums:
        assert kernel.count("RED", "REDG"), kernel.name
        assert kernel.count("ATOM", "ATOMG") == kernel.count("ATOMG", modifier="EXCH"), kernel.name
        assert not kernel.count("LD", "ST"), f"generic addresses in {kernel.name}"


def test_no_kernel_uses_local_memory():
    ours = [kernel for kernel in machine_code().values() if "cub::" not in kernel.template]
    assert all(kernel.count("EXIT") for kernel in ours)  # the instructions were read
    assert len(ours) > 100
    assert not [kernel.name for kernel in ours if kernel.local_bytes or kernel.count("LDL", "STL")]
