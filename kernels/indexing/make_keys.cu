#include "kernels/indexing/launch.h"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::inline indexing {
namespace {

__global__ __launch_bounds__(kKeyThreads, half_occupancy(kKeyThreads)) void make_keys(
    const __grid_constant__ KeysPlan plan, uint32_t* keys, uint32_t* rows, FaultSlot fault) {
  const uint32_t item = blockIdx.x * kKeyThreads + threadIdx.x;
  bool bad = false;
  if (item < plan.walk.items) {
    const auto at = locate_one<Ignored::kPossible>(plan.walk, item, bad);
    keys[item] = at.usable[0] ? static_cast<uint32_t>(at.table[0]) : plan.no_key;
    rows[item] = at.usable[0] ? at.dense[0] : kNoRow;
  }
  report_if(bad, plan.walk.lists.lists, plan.walk.lists.count, fault);
}

}  // namespace

cudaError_t launch(const KeysPlan& plan, uint32_t* keys, uint32_t* rows, FaultSlot fault,
                   cudaStream_t stream) {
  make_keys<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan, keys, rows, fault);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline indexing
