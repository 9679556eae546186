// The few functions of the driver API that torch looks up.
#include <cuda.h>
#include <dlfcn.h>

#include "runtime/runtime.h"

namespace surefoot::simulator {
namespace {

constexpr const char* kNoRunTimeCompilation =
    "kernels compiled at run time (NVRTC, torch's jiterator, Triton) do not run on the simulator";

// A context is only a name for its device.
CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(intptr_t{device} + 1); }

CUresult driver_result(cudaError_t error) { return static_cast<CUresult>(error); }

}  // namespace

SUREFOOT_EXPORT CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return driver_result(api_call([&](Runtime& state) {
    state.check_device(device);
    *flags = 0;
    *active = state.has_context[device] ? 1 : 0;
  }));
}

SUREFOOT_EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_result(api_call([&](Runtime& state) {
    state.check_device(device);
    state.has_context[device] = true;
    *context = context_of(device);
  }));
}

SUREFOOT_EXPORT CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = this_thread().has_context ? context_of(this_thread().device) : nullptr;
  return CUDA_SUCCESS;
}

SUREFOOT_EXPORT CUresult cuCtxSetCurrent(CUcontext context) {
  this_thread().has_context = false;
  if (context == nullptr) return CUDA_SUCCESS;
  return driver_result(cudaSetDevice(static_cast<int>(reinterpret_cast<intptr_t>(context) - 1)));
}

SUREFOOT_EXPORT CUresult cuModuleLoadData(CUmodule*, const void*) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

SUREFOOT_EXPORT CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NOT_SUPPORTED ? kNoRunTimeCompilation : "invalid device";
  return CUDA_SUCCESS;
}

SUREFOOT_EXPORT cudaError_t
cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                 cudaDriverEntryPointQueryResult* status) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (status != nullptr) {
    *status =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  }
  return cudaSuccess;
}

SUREFOOT_EXPORT cudaError_t cudaGetDriverEntryPoint(const char* name, void** function,
                                                    unsigned long long flags,
                                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}

}  // namespace surefoot::simulator
