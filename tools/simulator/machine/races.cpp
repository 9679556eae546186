#include "machine/races.h"

#include <bit>
#include <span>

#include "machine/error.h"
#include "machine/warp.h"

namespace surefoot::simulator {

void RaceDetector::pass_warp_barrier(const Warp& warp, LaneMask lanes, const Row<LaneMask>& masks) {
  ++now_;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    for (int other = 0; other < kWarpSize; ++other) {
      if ((masks[lane] >> other & 1) != 0) meetings_[warp.index][lane][other] = now_;
    }
  }
}

void RaceDetector::check(const Warp& warp, const Row<uint64_t>& addresses, LaneMask lanes,
                         int bytes, Access access) {
  const bool writes = access == Access::kStore || access == Access::kAtomic;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const uint64_t offset = addresses[lane] - kSharedWindow;
    const Visit visit{now_, static_cast<uint16_t>(warp.index * kWarpSize + lane),
                      access == Access::kAtomic};
    const auto require_order = [&](const Visit& earlier, const char* deed) {
      if (!is_unordered(earlier, visit.thread)) return;
      warp.fail(lane, cudaErrorLaunchFailure,
                concat("race on shared memory: a ", writes ? "write" : "read", " at offset ",
                       offset, ", with no barrier since thread ", earlier.thread, "'s ", deed));
    };
    for (History& history : std::span(history_).subspan(offset, bytes)) {
      if (!visit.is_atomic || !history.write.is_atomic) require_order(history.write, "write");
      if (!writes) {
        remember_read(history, visit);
        continue;
      }
      require_order(history.read, "read");
      require_order(history.other_read, "read");
      history.write = visit;
    }
  }
}

bool RaceDetector::is_unordered(const Visit& earlier, int thread) const {
  if (earlier.time < last_barrier_ || earlier.thread == thread) return false;
  const int warp = thread / kWarpSize;
  return earlier.thread / kWarpSize != warp ||
         earlier.time >= meetings_[warp][thread % kWarpSize][earlier.thread % kWarpSize];
}

// A reader in another warp is the better one to keep, as fewer barriers order it.
void RaceDetector::remember_read(History& history, const Visit& visit) const {
  const auto is_in_other_warp = [&](const Visit& read) {
    return read.time >= last_barrier_ && read.thread / kWarpSize != visit.thread / kWarpSize;
  };
  if (history.read.thread != visit.thread &&
      (is_in_other_warp(history.read) || !is_in_other_warp(history.other_read))) {
    history.other_read = history.read;
  }
  history.read = visit;
}

}  // namespace surefoot::simulator
