// Each thread locates one row, and those of a block that share a target elect one, through a hash
// table. A warp then walks its elected rows' cells as one flat run. An elected row adds up its
// duplicates in registers and sends one atomic, so a hot row costs one for each block, and not one
// for each of its entries.

#include "kernels/indexing/launch.h"
#include "kernels/indexing/scatter/atomic.cuh"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::indexing {
namespace {

constexpr int kWarps = kAtomicThreads / kWarpSize;

constexpr int kNoThread = -1;
constexpr int kBucketBits = 9;  // four buckets for each row keep the probes few
static_assert(1 << kBucketBits == 4 * kAtomicThreads);

// The loads of several cells, or of a row's duplicates, are issued together, up to these limits for
// each thread.
constexpr int kMaxBatch = 4;
constexpr int kMaxBatchBytes = 64;

// A row, in a chain of those that share its target. One shared load gives all of it.
struct alignas(16) Link {
  const std::byte* source;
  int next;  // a thread
};

// Those with duplicates come first, so that few turns have to loop over them.
struct ElectedRows {
  Link links[kWarpSize];
  std::byte* targets[kWarpSize];
};

struct BlockRows {
  alignas(16) int buckets[1 << kBucketBits];  // the threads that were elected
  std::byte* targets[kAtomicThreads];
  Link links[kAtomicThreads];
  ElectedRows elected[kWarps];
};

struct LocatedRow {
  const std::byte* source;
  std::byte* target;  // null if the row is not usable
};

__device__ __forceinline__ int64_t first_column(const AtomicRowsPlan& plan) {
  return blockIdx.y * plan.tile.value();
}

// At the start of the block's tile.
template <class Offset>
__device__ __forceinline__ LocatedRow locate_row(const AtomicRowsPlan& plan, uint64_t item,
                                                 bool& bad) {
  const auto at = locate_one(plan.walk, static_cast<Offset>(item), bad);
  std::byte* target = plan.table + at.table[0] + first_column(plan) * plan.row.table_column_bytes;
  return {plan.direct + at.direct[0] + first_column(plan) * plan.row.direct_column_bytes,
          at.usable[0] ? target : nullptr};
}

// Returns the first thread to have claimed `target`, which may be this one.
__device__ __forceinline__ int claim(const AtomicRowsPlan& plan, const std::byte* target,
                                     BlockRows& rows) {
#pragma unroll 1
  for (uint32_t bucket = hashed<kBucketBits>(target - plan.table);; ++bucket) {
    const int owner = atomicCAS(&rows.buckets[bucket % (1 << kBucketBits)], kNoThread, threadIdx.x);
    if (owner == kNoThread) return threadIdx.x;
    if (rows.targets[owner] == target) return owner;
  }
}

// Fills in `rows`, and returns the number that this warp had elected. The whole block calls it.
__device__ __forceinline__ int elect_rows(const AtomicRowsPlan& plan, LocatedRow own,
                                          BlockRows& rows) {
  reinterpret_cast<int4*>(rows.buckets)[threadIdx.x] = {kNoThread, kNoThread, kNoThread, kNoThread};
  rows.targets[threadIdx.x] = own.target;
  Link& link = rows.links[threadIdx.x];
  link = {own.source, kNoThread};
  __syncthreads();
  const int owner = own.target != nullptr ? claim(plan, own.target, rows) : kNoThread;
  const bool is_elected = owner == threadIdx.x;
  if (owner != kNoThread && !is_elected) {
    link.next = atomicExch(&rows.links[owner].next, threadIdx.x);
  }
  __syncthreads();

  const int next = link.next;
  const unsigned shared = __ballot_sync(kWholeWarp, is_elected && next != kNoThread);
  const unsigned alone = __ballot_sync(kWholeWarp, is_elected && next == kNoThread);
  const unsigned ahead =
      next != kNoThread ? shared & lanes_below() : shared | (alone & lanes_below());
  if (is_elected) {
    ElectedRows& elected = rows.elected[threadIdx.x / kWarpSize];
    elected.links[__popc(ahead)] = {own.source, next};
    elected.targets[__popc(ahead)] = own.target;
  }
  __syncwarp();
  return __popc(shared | alone);
}

// Reduces the cells that one lane has of its warp's elected rows.
template <class T, Cell kCell, bool kSums>
class CellReducer {
  static constexpr int kVector = kCell == Cell::kElement ? 1 : 4;
  using Acc = Accumulator<T>;
  // An extreme also loads the target.
  static constexpr int kCellBytes = kVector * (kSums ? sizeof(T) : 2 * sizeof(Acc));
  static constexpr int kBatch = std::min(kMaxBatchBytes / kCellBytes, int{kMaxBatch});
  using Elements = Pack<T, kVector>;
  using Total = Pack<Acc, kVector>;
  // Half types wait for their turn as whole words, or the first is unpacked before the next load.
  using Loaded = std::conditional_t<kCell == Cell::kQuad, WordOf<sizeof(Elements)>, Elements>;

 public:
  __device__ CellReducer(const AtomicRowsPlan& plan, const BlockRows& rows)
      : plan_(plan), rows_(rows), elected_(rows.elected[threadIdx.x / kWarpSize]) {}

  __device__ void reduce(uint32_t cells) const {
#pragma unroll 1
    for (uint32_t first = threadIdx.x % kWarpSize; first < cells; first += kBatch * kWarpSize) {
      Loaded own[kBatch];
      Elements seen[kBatch];
      for_each_cell(first, cells, [&](int i, uint32_t row, uint32_t column) {
        own[i] = load(elected_.links[row], column);
        if constexpr (!kSums) {
          for_each_target(row, column,
                          [&](int j, std::byte* target) { seen[i][j] = load_extreme<T>(target); });
        }
      });
      for_each_cell(first, cells, [&](int i, uint32_t row, uint32_t column) {
        Total total;
#pragma unroll
        for (int j = 0; j < kVector; ++j) total[j] = unpacked<Elements>(own[i])[j];
#pragma unroll 1
        for (int next = elected_.links[row].next; next != kNoThread;) {
          next = combine_chain<kBatch>(next, column, total);
        }
        if constexpr (kSums) {
          add(total, row, column);
        } else {
          for_each_target(row, column, [&](int j, std::byte* target) {
            atomic_extreme(plan_.reduction.op, target, seen[i][j], total[j]);
          });
        }
      });
    }
  }

 private:
  // `column` counts from the start of the block's tile.
  template <class Visit>
  __device__ void for_each_cell(uint32_t first, uint32_t cells, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t cell = first + i * kWarpSize;
      const auto [row, column] = plan_.tile.divmod(cell);
      if (cell < cells && first_column(plan_) + column < plan_.row.columns) visit(i, row, column);
    }
  }

  // Addresses that come from shared memory would be generic.
  __device__ Loaded load(const Link& link, uint32_t column) const {
    const std::byte* address = link.source + column * plan_.row.direct_column_bytes;
    __builtin_assume(__isGlobal(address));
    if constexpr (kCell == Cell::kSpread) {
      return load_spread<T>(plan_.spread, address);
    } else {
      return *reinterpret_cast<const Loaded*>(address);
    }
  }

  __device__ std::byte* target_of(uint32_t row, uint32_t column) const {
    std::byte* address = elected_.targets[row] + column * plan_.row.table_column_bytes;
    __builtin_assume(__isGlobal(address));
    return address;
  }

  // Calls visit(i, address) for the elements of a cell that is not a quad.
  template <class Visit>
  __device__ void for_each_target(uint32_t row, uint32_t column, Visit visit) const {
    if constexpr (kCell == Cell::kSpread) {
      for_each_owned(plan_.spread, first_column(plan_) + column, target_of(row, column), visit);
    } else {
      visit(0, target_of(row, column));
    }
  }

  // Combines up to kDepth rows of a chain into `total`, and returns the thread of the row after
  // them. The recursion issues all their loads before it uses one.
  template <int kDepth>
  __device__ int combine_chain(int thread, uint32_t column, Total& total) const {
    Link link = rows_.links[thread];
    const Loaded loaded = load(link, column);
    if constexpr (kDepth > 1) {
      if (link.next != kNoThread) link.next = combine_chain<kDepth - 1>(link.next, column, total);
    }
    const Reduce op = kSums ? Reduce::kSum : plan_.reduction.op;
    const auto value = unpacked<Elements>(loaded);
#pragma unroll
    for (int i = 0; i < kVector; ++i) total[i] = combine<Acc>(op, total[i], value[i]);
    return link.next;
  }

  __device__ void add(Total values, uint32_t row, uint32_t column) const {
#pragma unroll
    for (Acc& value : values.values) value = scaled(plan_.reduction, value);
    if constexpr (kCell == Cell::kQuad) {
      red_add(target_of(row, column), values);
    } else {
      for_each_target(row, column, [&](int i, std::byte* target) { red_add(target, values[i]); });
    }
  }

  const AtomicRowsPlan& plan_;
  const BlockRows& rows_;
  const ElectedRows& elected_;
};

template <class T, Cell kCell, bool kSums>
__global__ __launch_bounds__(kAtomicThreads,
                             half_occupancy(kAtomicThreads) * 3 /
                                 4) void scatter_rows(const __grid_constant__ AtomicRowsPlan plan,
                                                      KernelCheck check) {
  __shared__ BlockRows rows;
  gated(check, plan.walk.lists, [&](bool& bad, auto is_open) {
    const int lane = threadIdx.x % kWarpSize;
    const uint64_t warp = uint64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize;
    const uint64_t item = warp * plan.rows_per_warp + lane;
    LocatedRow own{};
    if (lane < plan.rows_per_warp && item < static_cast<uint64_t>(plan.walk.items)) {
      own = plan.narrow ? locate_row<uint32_t>(plan, item, bad)
                        : locate_row<uint64_t>(plan, item, bad);
    }
    if (!is_open()) return;
    const auto cells = static_cast<uint32_t>(elect_rows(plan, own, rows) * plan.tile.value());
    CellReducer<T, kCell, kSums>(plan, rows).reduce(cells);
  });
}

}  // namespace

cudaError_t launch(const AtomicRowsPlan& plan, KernelCheck check, cudaStream_t stream) {
  void (*kernel)(AtomicRowsPlan, KernelCheck) = nullptr;
  const bool sums = plan.reduction.op == Reduce::kSum;
  with_atomic_type(plan.dtype, [&]<class T>(T) {
    constexpr Cell kExtremes = kIsHalfType<T> ? Cell::kElement : Cell::kSpread;
    if (plan.cell == Cell::kSpread) {
      kernel = sums ? scatter_rows<T, Cell::kSpread, true> : scatter_rows<T, kExtremes, false>;
    } else {
      kernel =
          sums ? scatter_rows<T, Cell::kElement, true> : scatter_rows<T, Cell::kElement, false>;
    }
    if constexpr (std::is_same_v<Accumulator<T>, float>) {
      if (plan.cell == Cell::kQuad) kernel = scatter_rows<T, Cell::kQuad, true>;
    }
  });
  const dim3 blocks(plan.grid.blocks, plan.column_blocks);
  kernel<<<blocks, plan.grid.threads, 0, stream>>>(plan, check);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
