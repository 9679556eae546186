#include "kernels/pooling/window_plan_cache.h"

#include <algorithm>

namespace surefoot::kernels::inline pooling {
namespace {

template <class Byte>
Byte* within_word(Byte* address) {
  return reinterpret_cast<Byte*>(reinterpret_cast<uintptr_t>(address) % kMaxWordBytes);
}

void set_addresses(RowMeanPlan& plan, const AveragePool& pool) {
  plan.source = pool.source;
  plan.target = pool.target;
}

template <class Plan>
void set_addresses(Plan& plan, const AveragePool& pool) {
  plan.layout.source = pool.source;
  plan.layout.source_storage = pool.source_storage;
  plan.layout.target = pool.target;
}

}  // namespace

PoolPlan PoolPlanCache::plan(const AveragePool& pool, const DeviceLimits& limits) {
  AveragePool placeless = pool;
  placeless.source = within_word(pool.source);
  placeless.source_storage = {};
  placeless.target = within_word(pool.target);
  PoolPlan result = find_or_plan(placeless, limits);
  std::visit([&](auto& chosen) { set_addresses(chosen, pool); }, result);
  return result;
}

const PoolPlan& PoolPlanCache::find_or_plan(const AveragePool& pool, const DeviceLimits& limits) {
  for (int64_t i = 0; i < std::min<int64_t>(misses_, kCapacity); ++i) {
    if (entries_[i].pool == pool && entries_[i].limits == limits) return entries_[i].plan;
  }
  Entry& oldest = entries_[misses_++ % kCapacity];
  oldest = {pool, limits, plan_pool(pool, limits)};
  return oldest.plan;
}

}  // namespace surefoot::kernels::inline pooling
