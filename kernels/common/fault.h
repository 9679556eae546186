// How a kernel tells the host about a bad index. docs/architecture.md has the protocol.
#pragma once

#include <cstdint>

namespace surefoot::kernels {

// What was wrong with one index list. Lives in mapped host memory.
struct FaultReport {
  uint32_t raised;  // written last: once it is set, the rest is complete
  int32_t list;     // IndexList::id
  int64_t count;
  int64_t first_position;  // row-major among the list's entries
  int64_t first_value;
  int64_t lowest;
  int64_t highest;
};

// Lives in device memory, and is zero while the call is innocent.
struct FaultLatch {
  uint32_t claimed;  // elects the one warp that writes the report
  uint32_t failed;   // the verdict that gates a write
};

// One checked call's channel. A default slot stands for indices that are known to be good.
struct FaultSlot {
  FaultLatch* latch = nullptr;
  FaultReport* report = nullptr;
  uint32_t* alarm = nullptr;  // shared by all slots, so that the host polls a single word
};

}  // namespace surefoot::kernels
