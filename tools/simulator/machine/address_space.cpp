#include "machine/address_space.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "machine/error.h"
#include "machine/program.h"

namespace surefoot::simulator {
namespace {

constexpr size_t kAlignmentBytes = 512;
constexpr size_t kGapBytes = size_t{1} << 20;  // keeps an overrun out of the next allocation

// Only this much of each end is poisoned, so that untouched gigabytes cost nothing.
constexpr size_t kPoisonedEndBytes = size_t{16} << 20;

std::shared_ptr<std::byte> poisoned_storage(size_t requested_bytes) {
  const size_t bytes = round_up(requested_bytes, kAlignmentBytes);
  if (bytes <= 2 * kPoisonedEndBytes) {
    auto* data = static_cast<std::byte*>(std::aligned_alloc(kAlignmentBytes, bytes));
    if (data == nullptr) throw Error(cudaErrorMemoryAllocation);
    poison({data, bytes});
    return {data, [](std::byte* start) { std::free(start); }};
  }
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw Error(cudaErrorMemoryAllocation);
  const std::span data(static_cast<std::byte*>(mapping), bytes);
  poison(data.first(kPoisonedEndBytes));
  poison(data.last(kPoisonedEndBytes));
  return {data.data(), [bytes](std::byte* start) { munmap(start, bytes); }};
}

}  // namespace

void poison(std::span<std::byte> memory) {
  constexpr uint16_t kPattern = 0x7FF7;
  for (size_t i = 0; i < memory.size() / sizeof kPattern; ++i) {
    std::memcpy(&memory[i * sizeof kPattern], &kPattern, sizeof kPattern);
  }
}

const Allocation& AddressSpace::allocate_device(size_t bytes, int device) {
  const Allocation& allocation = add(
      {next_device_address_, bytes, Allocation::Kind::kDevice, device, poisoned_storage(bytes)});
  next_device_address_ += round_up(bytes, kGapBytes) + kGapBytes;
  return allocation;
}

const Allocation& AddressSpace::allocate_pinned(size_t bytes, int device) {
  std::shared_ptr<std::byte> storage = poisoned_storage(bytes);
  const auto address = reinterpret_cast<uint64_t>(storage.get());
  return add({address, bytes, Allocation::Kind::kPinned, device, std::move(storage)});
}

const Allocation& AddressSpace::register_host(void* start, size_t bytes, int device) {
  const auto address = reinterpret_cast<uint64_t>(start);
  const Allocation* last = preceding(address + bytes - 1);
  if (last != nullptr && last->address + last->bytes > address) {
    throw Error(cudaErrorHostMemoryAlreadyRegistered);
  }
  std::shared_ptr<std::byte> borrowed(static_cast<std::byte*>(start), [](std::byte*) {});
  return add({address, bytes, Allocation::Kind::kRegistered, device, std::move(borrowed)});
}

void AddressSpace::poison_pinned() {
  for (const auto& [address, allocation] : allocations_) {
    if (allocation.kind != Allocation::Kind::kPinned) continue;
    poison({allocation.storage.get(), std::min(allocation.bytes, kPoisonedEndBytes)});
  }
}

const Allocation* AddressSpace::find(uint64_t address) const {
  const Allocation* candidate = preceding(address);
  const bool holds = candidate != nullptr && address - candidate->address < candidate->bytes;
  return holds ? candidate : nullptr;
}

const Allocation* AddressSpace::preceding(uint64_t address) const {
  const auto after = allocations_.upper_bound(address);
  return after == allocations_.begin() ? nullptr : &std::prev(after)->second;
}

size_t AddressSpace::bytes_in_use(int device) const {
  size_t total = 0;
  for (const auto& [address, allocation] : allocations_) {
    if (allocation.kind == Allocation::Kind::kDevice && allocation.device == device) {
      total += allocation.bytes;
    }
  }
  return total;
}

const Allocation& AddressSpace::add(Allocation allocation) {
  const uint64_t address = allocation.address;
  return allocations_.emplace(address, std::move(allocation)).first->second;
}

}  // namespace surefoot::simulator
