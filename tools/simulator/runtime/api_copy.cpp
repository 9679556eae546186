// Copies and memsets. Addresses say where memory is, so the stated direction is not needed.
#include <cstring>
#include <utility>

#include "machine/meter.h"
#include "runtime/runtime.h"

namespace surefoot::simulator {
namespace {

// One end of a transfer.
struct Range {
  // The allocation that holds the range, or null if it is pageable.
  const Allocation* allocation(const AddressSpace& memory) const {
    const Allocation* found = memory.find(address);
    if (found != nullptr ? bytes > found->address + found->bytes - address
                         : address == 0 || memory.is_device_address(address)) {
      throw Error(cudaErrorInvalidValue, concat("a transfer of ", bytes, " bytes at 0x", std::hex,
                                                address, " is out of bounds"));
    }
    return found;
  }

  bool on_device(const AddressSpace& memory) const {
    const Allocation* found = allocation(memory);
    return found != nullptr && found->kind == Allocation::Kind::kDevice;
  }

  std::byte* data(const AddressSpace& memory) const {
    const Allocation* found = allocation(memory);
    return found != nullptr ? found->at(address) : reinterpret_cast<std::byte*>(address);
  }

  uint64_t address;
  size_t bytes;
};

Range range(const void* pointer, size_t bytes) {
  return {reinterpret_cast<uint64_t>(pointer), bytes};
}

// With launches off, a large transfer on the device would only touch memory that nothing reads. A
// small one may set up flags that outlive the call.
bool is_skipped(const Runtime& state, Range target) {
  constexpr size_t kLargeBytes = size_t{1} << 20;
  return !state.launches_run && target.bytes > kLargeBytes;
}

void enqueue_copy(Runtime& state, Range target, Range source, Stream& stream) {
  const AddressSpace& memory = state.memory;
  const bool capturing = state.captures.of(stream) != nullptr;
  const bool to_pageable = target.allocation(memory) == nullptr;
  if (source.allocation(memory) == nullptr && state.streams.lazy && !capturing) {
    // The caller may reuse pageable memory as soon as the call returns.
    std::vector<std::byte> staged(source.data(memory), source.data(memory) + source.bytes);
    state.enqueue(stream, [&memory, target, staged = std::move(staged)] {
      std::memcpy(target.data(memory), staged.data(), staged.size());
    });
  } else {
    state.enqueue(stream, [&state, &memory, target, source] {
      const bool is_launch = target.on_device(memory) && source.on_device(memory);
      if (!is_launch || !is_skipped(state, target)) {
        std::memmove(target.data(memory), source.data(memory), source.bytes);
      }
      if (!is_launch) return;
      state.ledger.add("memcpy",
                       transfer_counts(source.address, source.bytes, target.address, target.bytes));
    });
  }
  if (to_pageable && !capturing) {
    state.wait_for(stream);
    state.just_waited_for = &stream;
  }
}

}  // namespace

SUREFOOT_EXPORT cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes,
                                            cudaMemcpyKind, cudaStream_t stream) {
  return context_call([&](Runtime& state) {
    if (bytes == 0) return;
    enqueue_copy(state, range(target, bytes), range(source, bytes), state.stream(stream));
  });
}

SUREFOOT_EXPORT cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes,
                                       cudaMemcpyKind) {
  return context_call([&](Runtime& state) {
    if (bytes == 0) return;
    const Range to = range(target, bytes);
    const Range from = range(source, bytes);
    Stream& stream = state.stream(nullptr);
    state.check_unsafe_call();
    enqueue_copy(state, to, from, stream);
    if (!to.on_device(state.memory) || !from.on_device(state.memory)) state.wait_for(stream);
  });
}

SUREFOOT_EXPORT cudaError_t cudaMemcpyPeerAsync(void* target, int, const void* source, int,
                                                size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream);
}

SUREFOOT_EXPORT cudaError_t cudaMemcpyPeer(void* target, int, const void* source, int,
                                           size_t bytes) {
  return cudaMemcpy(target, source, bytes, cudaMemcpyDefault);
}

SUREFOOT_EXPORT cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* source, size_t bytes,
                                               size_t offset, cudaMemcpyKind kind) {
  void* start = nullptr;
  if (const cudaError_t error = cudaGetSymbolAddress(&start, symbol)) return error;
  return cudaMemcpy(static_cast<char*>(start) + offset, source, bytes, kind);
}

SUREFOOT_EXPORT cudaError_t cudaMemcpyFromSymbol(void* target, const void* symbol, size_t bytes,
                                                 size_t offset, cudaMemcpyKind kind) {
  void* start = nullptr;
  if (const cudaError_t error = cudaGetSymbolAddress(&start, symbol)) return error;
  return cudaMemcpy(target, static_cast<char*>(start) + offset, bytes, kind);
}

SUREFOOT_EXPORT cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes,
                                            cudaStream_t stream) {
  return context_call([&](Runtime& state) {
    if (bytes == 0) return;
    const Range target = range(pointer, bytes);
    if (target.allocation(state.memory) == nullptr) throw Error(cudaErrorInvalidValue);
    state.enqueue(state.stream(stream), [&state, target, value] {
      if (!is_skipped(state, target)) std::memset(target.data(state.memory), value, target.bytes);
      state.ledger.add("memset", transfer_counts(0, 0, target.address, target.bytes));
    });
  });
}

SUREFOOT_EXPORT cudaError_t cudaMemset(void* pointer, int value, size_t bytes) {
  return cudaMemsetAsync(pointer, value, bytes, nullptr);
}

}  // namespace surefoot::simulator
