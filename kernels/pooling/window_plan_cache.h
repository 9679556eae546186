// Remembers the plans of recent pools. A model pools the same few shapes at every step, and
// planning one is a large part of a small call's time on the host.
#pragma once

#include <array>

#include "kernels/pooling/window_plan.h"

namespace surefoot::kernels::inline pooling {

// For one thread. When it is full, the oldest plan makes room.
class PoolPlanCache {
 public:
  static constexpr int kCapacity = 16;

  // The same as plan_pool().
  PoolPlan plan(const AveragePool& pool, const DeviceLimits& limits);

  int64_t misses() const { return misses_; }

 private:
  // Of its addresses, `pool` keeps only what a plan may depend on: their alignment.
  struct Entry {
    AveragePool pool;
    DeviceLimits limits;
    PoolPlan plan;
  };

  const PoolPlan& find_or_plan(const AveragePool& pool, const DeviceLimits& limits);

  std::array<Entry, kCapacity> entries_;
  int64_t misses_ = 0;
};

}  // namespace surefoot::kernels::inline pooling
