"""The fault channel takes nothing from CUDA that the program has not asked for."""

import pytest
import torch

from support import run_python
from surefoot_simulator import active


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two devices")
def test_waiting_makes_no_context_on_an_idle_device():
    done = run_python("""
        import io, threading, torch, surefoot
        x = torch.ones(4).to("cuda:1").requires_grad_()
        good, bad = torch.tensor([1]).to("cuda:1"), torch.tensor([9]).to("cuda:1")
        surefoot.enable("deferred")
        x[good]
        thread = threading.Thread(target=surefoot.check)
        thread.start()
        thread.join()
        x[good]
        torch.save([], io.BytesIO())
        try:
            x[bad]
            surefoot.check()
        except RuntimeError as error:
            print(error.value)
        with surefoot.guard("deferred"):
            x[good]
        surefoot.disable()
        print(torch._C._cuda_hasPrimaryContext(0), torch._C._cuda_hasPrimaryContext(1))
    """)
    assert done.stdout.split() == ["9", "False", "True"], done.stderr


@pytest.mark.skipif(not active(), reason="only the simulator can be filled to the last byte")
def test_the_first_check_on_a_full_card_takes_from_the_cache():
    done = run_python("""
        import torch, surefoot
        x, good = torch.ones(4).cuda(), torch.tensor([1]).cuda()
        rest = torch.empty(torch.cuda.mem_get_info()[0], dtype=torch.uint8, device="cuda")
        surefoot.enable()
        try:
            x[good]
        except torch.OutOfMemoryError as error:
            print("Surefoot" in str(error))
        del rest
        print(torch.cuda.mem_get_info()[0], x[good].item())
    """)
    assert done.stdout.split() == ["True", "0", "1.0"], done.stderr
