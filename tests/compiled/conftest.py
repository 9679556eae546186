import ctypes

import pytest
import torch
from torch._inductor import config

import surefoot_simulator
from surefoot._torch_internals import COMPILED_CHECKS_FROM, TORCH_VERSION


@pytest.fixture(autouse=True)
def fresh_compiler(recwarn):
    if TORCH_VERSION < COMPILED_CHECKS_FROM:
        pytest.skip("this torch gets a warning in place of checks in compiled code")
    surefoot_simulator.autotune_by_estimate()
    torch.compiler.reset()
    # A probe of the CPU's vector instructions and a precompiled header would take half a minute.
    quick = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}
    with config.patch(quick):
        yield
    assert not [str(each.message) for each in recwarn if "cannot check" in str(each.message)]
    try:
        assert torch.ones(2).cuda().sum().item() == 2
    except RuntimeError:
        if surefoot_simulator.active():
            ctypes.CDLL(None).cudaDeviceReset()  # so that the next test has a context
        pytest.fail("the CUDA context is dead")
