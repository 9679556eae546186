// Allocating and freeing memory.
#include <algorithm>

#include "runtime/runtime.h"

namespace surefoot::simulator {
namespace {

using Kind = Allocation::Kind;

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

size_t free_bytes(const Runtime& state) {
  return kDeviceMemoryBytes -
         std::min(kDeviceMemoryBytes, state.memory.bytes_in_use(this_thread().device));
}

cudaError_t allocate(void** pointer, size_t bytes, Kind kind) {
  *pointer = nullptr;
  return context_call([&](Runtime& state) {
    state.check_unsafe_call();
    if (bytes == 0) return;
    if (bytes > (kind == Kind::kDevice ? free_bytes(state) : kDeviceMemoryBytes)) {
      throw Error(cudaErrorMemoryAllocation);
    }
    const int device = this_thread().device;
    *pointer = reinterpret_cast<void*>(kind == Kind::kDevice
                                           ? state.memory.allocate_device(bytes, device).address
                                           : state.memory.allocate_pinned(bytes, device).address);
  });
}

// Freeing waits for the devices, as it does on a GPU, but is not counted as a wait.
cudaError_t release(void* pointer, Kind kind) {
  return context_call([&](Runtime& state) {
    if (pointer == nullptr) return;
    state.check_unsafe_call();
    const Allocation* allocation = state.memory.find(address_of(pointer));
    if (allocation == nullptr || allocation->address != address_of(pointer) ||
        allocation->kind != kind) {
      throw Error(kind == Kind::kRegistered ? cudaErrorHostMemoryNotRegistered
                                            : cudaErrorInvalidValue);
    }
    state.streams.run_all();
    state.memory.release(address_of(pointer));
  });
}

}  // namespace

SUREFOOT_EXPORT cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, Kind::kDevice);
}

SUREFOOT_EXPORT cudaError_t cudaFree(void* pointer) { return release(pointer, Kind::kDevice); }

// With unified addressing, all pinned memory is mapped and portable whatever the flags say.
SUREFOOT_EXPORT cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return allocate(pointer, bytes, Kind::kPinned);
}

SUREFOOT_EXPORT cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, Kind::kPinned);
}

SUREFOOT_EXPORT cudaError_t cudaFreeHost(void* pointer) { return release(pointer, Kind::kPinned); }

SUREFOOT_EXPORT cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned) {
  return context_call([&](Runtime& state) {
    if (pointer == nullptr || bytes == 0) throw Error(cudaErrorInvalidValue);
    state.check_unsafe_call();
    state.memory.register_host(pointer, bytes, this_thread().device);
  });
}

SUREFOOT_EXPORT cudaError_t cudaHostUnregister(void* pointer) {
  return release(pointer, Kind::kRegistered);
}

SUREFOOT_EXPORT cudaError_t cudaHostGetDevicePointer(void** mapped, void* pointer, unsigned) {
  return context_call([&](Runtime& state) {
    const Allocation* allocation = state.memory.find(address_of(pointer));
    if (allocation == nullptr || allocation->kind == Kind::kDevice) {
      throw Error(cudaErrorInvalidValue);
    }
    *mapped = pointer;
  });
}

SUREFOOT_EXPORT cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                                     const void* pointer) {
  return api_call([&](Runtime& state) {
    const Allocation* allocation = state.memory.find(address_of(pointer));
    *attributes = {};
    attributes->type = cudaMemoryTypeUnregistered;
    attributes->device = cudaInvalidDeviceId;
    if (allocation == nullptr) return;
    const bool on_device = allocation->kind == Kind::kDevice;
    attributes->type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    attributes->device = allocation->device;
    attributes->devicePointer = const_cast<void*>(pointer);
    attributes->hostPointer = on_device ? nullptr : attributes->devicePointer;
  });
}

SUREFOOT_EXPORT cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return context_call([&](Runtime& state) {
    *free = free_bytes(state);
    *total = kDeviceMemoryBytes;
  });
}

SUREFOOT_EXPORT cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return context_call([&](Runtime& state) {
    *pointer =
        reinterpret_cast<void*>(state.registry.variable(symbol, this_thread().device).address);
  });
}

}  // namespace surefoot::simulator
