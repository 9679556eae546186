import threading

import pytest
import torch

import surefoot
from late_faults import resident_bytes
from support import determinism, served
from tuning import tuned


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_ten_thousand_faults_leave_memory_flat(mode):
    x, bad = torch.zeros(3).cuda(), torch.tensor([3]).cuda()

    def count_faults(attempts):
        caught = 0
        for _ in range(attempts):
            try:
                with surefoot.guard(mode):
                    x[bad]
            except RuntimeError as error:
                caught += error.value == 3
        return caught

    count_faults(500)
    host, device = resident_bytes(), torch.cuda.memory_allocated()
    assert count_faults(10_000) == 10_000
    assert resident_bytes() - host < 2**20 and torch.cuda.memory_allocated() <= device


def run_out_of_scratch(last_index):
    """The sort's buffers are small enough to fit, but the partial sums are not."""
    width, count = 2**16, 2**16
    x, out = torch.zeros(2, width).half().cuda(), torch.ones(2, width).half().cuda()
    index, source = torch.tensor([0] * (count - 1) + [last_index]).cuda(), x[:1].expand(count, -1)
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**24) / total)
    try:
        with determinism(True), pytest.raises(torch.OutOfMemoryError):
            torch.index_add(x, 0, index, source, out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    return x, index, source, out


@pytest.mark.parametrize("mode", ["strict", "deferred"])
def test_running_out_of_scratch_leaves_the_output_untouched(mode):
    with surefoot.guard(mode):
        x, index, source, out = run_out_of_scratch(last_index=0)
    assert out.cpu().eq(1).all()
    with served("aten::index_add"), surefoot.guard(mode):
        assert not torch.index_add(x, 0, index[:2], source[:2], out=out).cpu().any()


@pytest.mark.parametrize("mode", ["strict", "deferred"])
@pytest.mark.parametrize("longest_for_a_warp", [2**16, 2**16 - 1])
def test_running_out_of_scratch_loses_no_fault(longest_for_a_warp, mode):
    """The kernel that checks has been launched by then, and the report pass has not."""
    with tuned(check_max_entries_per_warp=longest_for_a_warp), surefoot.guard(mode):
        *_, out = run_out_of_scratch(last_index=2)
        with pytest.raises(RuntimeError, match="index 2 ") as caught:
            surefoot.check()
    assert caught.value.position == (2**16 - 1,) and out.cpu().eq(1).all()


def test_threads_that_come_and_go_reuse_their_slots():
    """DataParallel starts new threads for every step."""
    x, good = torch.zeros(3).cuda(), torch.tensor([2]).cuda()

    def run_threads(count):
        for _ in range(count):
            thread = threading.Thread(target=surefoot.guard("deferred")(lambda: x[good]))
            thread.start()
            thread.join()

    run_threads(100)
    host = resident_bytes()
    with served("aten::index"):
        run_threads(1000)
    assert resident_bytes() - host < 2**21
