// Devices, their properties, and the last error.
#include <algorithm>
#include <cstdio>
#include <utility>

#include "machine/card.h"
#include "machine/grid.h"
#include "ptx/fat_binary.h"
#include "runtime/runtime.h"

namespace surefoot::simulator {
namespace {

// Torch reads the capability from the properties. On 9.0 and 10.0 it launches kernels that are
// empty in the only PTX that it has, so from 9.0 on it is told that PTX's. Attributes give the
// card's own.
int capability_for_torch() {
  return card().capability < 90 ? card().capability : kNewestArchitecture;
}

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties{};
  std::snprintf(properties.name, sizeof properties.name, "Surefoot simulator");
  properties.uuid.bytes[0] = static_cast<char>(device + 1);
  properties.pciBusID = device + 1;
  properties.major = capability_for_torch() / 10;
  properties.minor = capability_for_torch() % 10;
  properties.totalGlobalMem = kDeviceMemoryBytes;
  properties.totalConstMem = 64 * 1024;
  properties.l2CacheSize = static_cast<int>(card().l2_mib << 20);
  properties.memoryBusWidth = 5120;
  properties.memPitch = INT32_MAX;
  properties.textureAlignment = 512;
  properties.warpSize = kWarpSize;
  properties.multiProcessorCount = card().multiprocessors;
  properties.maxThreadsPerMultiProcessor = card().threads;
  properties.maxBlocksPerMultiProcessor = card().blocks;
  properties.sharedMemPerMultiprocessor = 1024 * card().shared_kib;
  properties.regsPerMultiprocessor = 64 * 1024;
  properties.regsPerBlock = 64 * 1024;
  properties.sharedMemPerBlock = kDefaultSharedBytesPerBlock;
  properties.sharedMemPerBlockOptin = 1024 * card().block_shared_kib;
  properties.reservedSharedMemPerBlock = 1024 * card().reserved_shared_kib;
  properties.maxThreadsPerBlock = kMaxThreadsPerBlock;
  std::ranges::copy(kMaxBlockShape, properties.maxThreadsDim);
  std::ranges::copy(kMaxGridShape, properties.maxGridSize);
  properties.asyncEngineCount = 2;
  properties.canMapHostMemory = 1;
  properties.canUseHostPointerForRegisteredMem = 1;
  properties.concurrentKernels = 1;
  properties.hostRegisterSupported = 1;
  properties.streamPrioritiesSupported = 1;
  properties.unifiedAddressing = 1;
  return properties;
}

// An attribute that is not listed describes a feature that the simulator lacks.
int64_t attribute_of(const cudaDeviceProp& p, cudaDeviceAttr attribute) {
  constexpr size_t kClockKilohertz = 1'980'000;
  constexpr size_t kMemoryClockKilohertz = 2'619'000;
  const std::initializer_list<std::pair<cudaDeviceAttr, int64_t>> attributes{
      {cudaDevAttrAsyncEngineCount, p.asyncEngineCount},
      {cudaDevAttrCanMapHostMemory, p.canMapHostMemory},
      {cudaDevAttrCanUseHostPointerForRegisteredMem, p.canUseHostPointerForRegisteredMem},
      {cudaDevAttrClockRate, kClockKilohertz},
      {cudaDevAttrComputeCapabilityMajor, card().capability / 10},
      {cudaDevAttrComputeCapabilityMinor, card().capability % 10},
      {cudaDevAttrConcurrentKernels, p.concurrentKernels},
      {cudaDevAttrGlobalMemoryBusWidth, p.memoryBusWidth},
      {cudaDevAttrHostRegisterSupported, p.hostRegisterSupported},
      {cudaDevAttrL2CacheSize, p.l2CacheSize},
      {cudaDevAttrMaxBlockDimX, p.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, p.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, p.maxThreadsDim[2]},
      {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor},
      {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
      {cudaDevAttrMaxRegistersPerBlock, p.regsPerBlock},
      {cudaDevAttrMaxRegistersPerMultiprocessor, p.regsPerMultiprocessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
      {cudaDevAttrMemoryClockRate, kMemoryClockKilohertz},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrPciBusId, p.pciBusID},
      {cudaDevAttrReservedSharedMemoryPerBlock, p.reservedSharedMemPerBlock},
      {cudaDevAttrStreamPrioritiesSupported, p.streamPrioritiesSupported},
      {cudaDevAttrTotalConstantMemory, p.totalConstMem},
      {cudaDevAttrUnifiedAddressing, p.unifiedAddressing},
      {cudaDevAttrWarpSize, p.warpSize}};
  for (const auto& [name, value] : attributes) {
    if (name == attribute) return value;
  }
  return 0;
}

}  // namespace

SUREFOOT_EXPORT cudaError_t cudaPeekAtLastError() {
  const std::scoped_lock lock(runtime().mutex);
  const cudaError_t sticky = runtime().streams.sticky_error;
  return sticky != cudaSuccess ? sticky : this_thread().last_error;
}

SUREFOOT_EXPORT cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  this_thread().last_error = cudaSuccess;
  return error;
}

SUREFOOT_EXPORT cudaError_t cudaDriverGetVersion(int* version) {
  *version = runtime().has_old_driver ? 12000 : CUDART_VERSION;
  return cudaSuccess;
}

SUREFOOT_EXPORT cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

SUREFOOT_EXPORT cudaError_t cudaGetDeviceCount(int* count) {
  return api_call([&](Runtime& state) {
    *count = state.num_devices;
    state.check_device(0);
  });
}

SUREFOOT_EXPORT cudaError_t cudaGetDevice(int* device) {
  *device = this_thread().device;
  return cudaSuccess;
}

SUREFOOT_EXPORT cudaError_t cudaSetDevice(int device) {
  return api_call([&](Runtime& state) { state.make_current(device); });
}

// The header gives this function the name that goes with its version of the structure.
SUREFOOT_EXPORT cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return api_call([&](Runtime& state) {
    state.check_device(device);
    *properties = properties_of(device);
  });
}

SUREFOOT_EXPORT cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                                   int device) {
  return api_call([&](Runtime& state) {
    state.check_device(device);
    *value = static_cast<int>(attribute_of(properties_of(device), attribute));
  });
}

SUREFOOT_EXPORT cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return api_call([&](Runtime& state) {
    state.check_device(device);
    std::snprintf(text, length, "0000:%02x:00.0", properties_of(device).pciBusID);
  });
}

// Torch enables peer access wherever it can, which would hide a kernel on the wrong device.
SUREFOOT_EXPORT cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return api_call([&](Runtime& state) {
    state.check_device(device);
    state.check_device(peer);
    *can_access = 0;
  });
}

SUREFOOT_EXPORT cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) {
  return this_thread().last_error = cudaErrorPeerAccessUnsupported;
}

SUREFOOT_EXPORT cudaError_t cudaDeviceSynchronize() {
  return context_call([](Runtime& state) {
    state.captures.check_device_wait(this_thread().device);
    state.count_host_wait();
    state.streams.run_all(this_thread().device);
    state.check_alive();
  });
}

// Drops the sticky error and the work behind it. Unlike a real reset, it frees nothing.
SUREFOOT_EXPORT cudaError_t cudaDeviceReset() {
  return api_call([](Runtime& state) {
    state.streams.run_all();
    state.streams.sticky_error = this_thread().last_error = cudaSuccess;
  });
}

}  // namespace surefoot::simulator
