// All the memory that a device can reach, by address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

namespace surefoot::simulator {

// Fills memory with a pattern that is NaN in half, bfloat16, float and double, and a huge integer.
void poison(std::span<std::byte> memory);

struct Allocation {
  enum class Kind { kDevice, kPinned, kRegistered };

  uint64_t address;
  size_t bytes;
  Kind kind;
  int device;
  std::shared_ptr<std::byte> storage;

  std::byte* at(uint64_t target) const { return storage.get() + (target - address); }
};

// Device addresses are not mapped in the host, and are never used twice. So host code that reads
// one crashes, as it would with a GPU, and a kernel that uses one after cudaFree is caught.
class AddressSpace {
 public:
  const Allocation& allocate_device(size_t bytes, int device);
  const Allocation& allocate_pinned(size_t bytes, int device);
  const Allocation& register_host(void* start, size_t bytes, int device);
  void release(uint64_t address) { allocations_.erase(address); }
  void poison_pinned();

  // The allocation that holds `address`, or null.
  const Allocation* find(uint64_t address) const;
  // The last allocation that starts at or before `address`, or null.
  const Allocation* preceding(uint64_t address) const;

  bool is_device_address(uint64_t address) const {
    return address >= kFirstDeviceAddress && address < next_device_address_;
  }
  size_t bytes_in_use(int device) const;

 private:
  static constexpr uint64_t kFirstDeviceAddress = uint64_t{0x2000} << 32;

  const Allocation& add(Allocation allocation);

  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_device_address_ = kFirstDeviceAddress;
};

}  // namespace surefoot::simulator
