// A team of lanes covers one tile of a row's columns. Each team takes every so-manyth word of the
// block's sorted list, and reduces the short runs that start there. The teams then share each long
// run, a strand apiece.

#include "kernels/indexing/launch.h"
#include "kernels/indexing/scatter/runs.cuh"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::indexing {
namespace {

// The loads that a thread has in flight over a long group or run. Where a lane has one element,
// two blocks may share a multiprocessor, and have fewer registers.
template <class Form>
constexpr int kLongBatch = Form::kVector == 1 ? 4 : 8;

// Ranking takes a step for each word, and the network one for each of its stages.
constexpr int kMaxRankedBits = 8;

// What one block takes.
struct Share {
  uint32_t first_group;
  uint32_t partition;
  uint32_t tile;
};

__device__ __forceinline__ Share share_of_block(const PartitionedPlan& plan) {
  const auto [rest, tile] = plan.tiles.divmod(blockIdx.x);
  const auto [group_block, partition] = plan.partitions.divmod(rest);
  return {group_block * plan.block_groups, partition, tile};
}

// The block's words. Each group is a segment of 2^segment_bits, and the last may be cut short.
struct Words {
  uint32_t* data;
  uint32_t size;
  int segment_bits;
};

// For a block that has whole groups, and no more words than threads.
__device__ __forceinline__ void collect_groups(const PartitionedPlan& plan, const Share& share,
                                               uint32_t* words, bool& bad) {
  const uint32_t group = share.first_group + (threadIdx.x >> plan.place_bits);
  const uint32_t place = threadIdx.x & ((1U << plan.place_bits) - 1);
  if (threadIdx.x >= plan.block_words()) return;
  uint32_t word = kPaddingWord;
  if (group < plan.groups && place < plan.group_rows) {
    const auto at = locate_one<Ignored::kPossible>(plan.walk, group * plan.group_rows + place, bad);
    if (at.usable[0]) word = static_cast<uint32_t>(at.table[0]) << plan.place_bits | place;
  }
  words[threadIdx.x] = word;
}

// Appends the words of the block's partition in any order, which the sort undoes. Every block of
// the group reads all its indices, so the usual case, a plain vector of them, has a path of its
// own.
template <int kBatch>
__device__ __forceinline__ void collect_partition(const PartitionedPlan& plan, const Share& share,
                                                  uint32_t* words, uint32_t& size, bool& bad) {
  const Walk& walk = plan.walk;
  const IndexList& list = walk.lists[0];
  const uint32_t rows = plan.group_rows;
#pragma unroll 1
  for (uint32_t first = threadIdx.x; first < rows; first += kBatch * kPartitionThreads) {
    uint32_t items[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) items[i] = min(first + i * kPartitionThreads, rows - 1);
    const auto offer = [&](int i, uint32_t target, auto is_usable) {
      const auto [key, partition] = plan.partitions.divmod(target);
      const uint32_t place = first + i * kPartitionThreads;
      if (partition != share.partition) return;
      if (place < rows && is_usable()) words[atomicAdd(&size, 1)] = key << plan.place_bits | place;
    };
    if (plan.keys_are_entries) {
      int64_t raw[kBatch];
      list.load(items, raw);
      bool is_unusual = false;
#pragma unroll
      for (const uint64_t value : raw) is_unusual |= value >= static_cast<uint64_t>(list.bound);
      if (!is_unusual) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) offer(i, raw[i], [&] { return !list.is_ignored(raw[i]); });
        continue;
      }
    }
#pragma unroll
    for (uint32_t& item : items) item += share.first_group * rows;
    const auto at = locate<Ignored::kPossible>(walk, items, bad);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) offer(i, at.table[i], [&] { return at.usable[i]; });
  }
}

// CUB's block sorts take their length at compile time, where a partition has anything from no word
// to all. Both sorts here start and end with the words visible to the whole block.

// A thread counts the words of its segment that are below its own.
__device__ __forceinline__ void sort_by_rank(const Words& words) {
  const bool has_word = threadIdx.x < words.size;
  const uint32_t own = has_word ? words.data[threadIdx.x] : kPaddingWord;
  const uint32_t begin = threadIdx.x >> words.segment_bits << words.segment_bits;
  const uint32_t end = has_word ? min(begin + (1U << words.segment_bits), words.size) : begin;
  uint32_t position = begin;
#pragma unroll 4
  for (uint32_t other = begin; other < end; ++other) position += words.data[other] < own ? 1 : 0;
  __syncthreads();
  if (has_word) words.data[threadIdx.x] = kPaddingWord;
  __syncthreads();
  if (own != kPaddingWord) words.data[position] = own;
  __syncthreads();
}

// A bitonic network whose exchanges all ascend, so that words past the end can be left out. Within
// a distance of 32, a warp keeps to its own words.
__device__ __forceinline__ void sort_by_network(const Words& words) {
#pragma unroll 1
  for (uint32_t half = 1; half >> words.segment_bits == 0; half *= 2) {
    uint32_t flip = 2 * half - 1;
#pragma unroll 1
    for (uint32_t distance = half; distance > 0; flip = distance /= 2) {
      if (distance >= kWarpSize) __syncthreads();
      const uint32_t above = ~(distance - 1);
#pragma unroll 1
      for (uint32_t pair = threadIdx.x;; pair += kPartitionThreads) {
        const uint32_t left = pair + (pair & above);
        if (left >= words.size) break;
        if ((left ^ flip) >= words.size) continue;
        const uint32_t a = words.data[left];
        const uint32_t b = words.data[left ^ flip];
        words.data[left] = min(a, b);
        words.data[left ^ flip] = max(a, b);
      }
      __syncwarp();
    }
  }
  __syncthreads();
}

template <class Form>
class RunReducer {
 public:
  struct Shared {
    SharedTotals<Form, kPartitionThreads> strands;
    uint16_t long_starts[kMaxGroupRows / kShortRunRows];
    uint32_t long_runs;
  };

  __device__ RunReducer(const PartitionedPlan& plan, const Share& share, const Words& words,
                        Shared& shared)
      : plan_(plan),
        share_(share),
        words_(words),
        shared_(shared),
        team_(threadIdx.x >> plan.row.lanes_log2),
        lane_(threadIdx.x & (plan.row.lanes() - 1)),
        column_((int64_t{share.tile} << plan.row.lanes_log2) + lane_),
        source_(plan.source + column_ * plan.row.direct_column_bytes) {}

  // Also lists the long runs.
  __device__ void reduce_short_runs() const {
    const uint32_t teams = kPartitionThreads >> plan_.row.lanes_log2;
#pragma unroll 1
    for (uint32_t begin = team_; has_column(); begin += teams) {
#pragma unroll 1
      while (begin < words_.size && !starts_run(begin)) begin += teams;
      if (begin >= words_.size) return;
      if (is_in_run(begin, begin + kShortRunRows)) {
        if (lane_ == 0) shared_.long_starts[atomicAdd(&shared_.long_runs, 1)] = begin;
        continue;
      }
      std::byte* target = target_of(begin);
      const auto old = Form::load_old(plan_.reduction, plan_.spread, column_, target);
      const RunTotal<Form> total = reduce<4>(begin, end_of_short_run(begin));
      Form::store(plan_.spread, column_, target, total.finished(plan_.reduction, old));
    }
  }

  // The whole block calls it, after a barrier.
  __device__ void reduce_long_runs() const {
    const bool has_strand = has_column() && team_ < kStrands;
#pragma unroll 1
    for (uint32_t run = 0; run < shared_.long_runs; ++run) {
      const uint32_t begin = shared_.long_starts[run];
      RunTotal<Form> total;
      if (has_strand) {
        const uint32_t end = end_of_long_run(begin);
        const uint32_t rows = ceil_div<uint32_t>(end - begin, kStrands);
        total =
            reduce<kLongBatch<Form>>(begin + team_ * rows, min(begin + (team_ + 1) * rows, end));
      }
#pragma unroll 1
      for (uint32_t distance = 1; distance < kStrands; distance *= 2) {
        const uint32_t place = team_ & (2 * distance - 1);
        if (has_strand && place == distance) shared_.strands.put(threadIdx.x, total);
        __syncthreads();
        if (has_strand && place == 0) {
          shared_.strands.add_to(total, plan_.reduction.op,
                                 threadIdx.x + (distance << plan_.row.lanes_log2));
        }
      }
      if (!has_strand || team_ != 0) continue;
      std::byte* target = target_of(begin);
      const auto old = Form::load_old(plan_.reduction, plan_.spread, column_, target);
      Form::store(plan_.spread, column_, target, total.finished(plan_.reduction, old));
    }
  }

 private:
  __device__ bool has_column() const { return column_ < plan_.row.columns; }

  __device__ uint32_t key_at(uint32_t position) const {
    return words_.data[position] >> plan_.place_bits;
  }

  // `position` is not before `begin`.
  __device__ bool is_in_run(uint32_t begin, uint32_t position) const {
    return position < words_.size && (begin ^ position) >> words_.segment_bits == 0 &&
           key_at(begin) == key_at(position);
  }

  __device__ bool starts_run(uint32_t position) const {
    return words_.data[position] != kPaddingWord &&
           (position == 0 || !is_in_run(position - 1, position));
  }

  __device__ uint32_t end_of_short_run(uint32_t begin) const {
    const uint32_t limit = min((begin | ((1U << words_.segment_bits) - 1)) + 1, words_.size);
    const uint32_t last_word = words_.data[begin] | ((1U << plan_.place_bits) - 1);
    uint32_t end = begin + 1;
#pragma unroll 1
    while (end < limit && words_.data[end] <= last_word) ++end;
    return end;
  }

  __device__ uint32_t end_of_long_run(uint32_t begin) const {
    uint32_t last = begin;
#pragma unroll 1
    for (uint32_t step = 1U << (words_.segment_bits - 1); step > 0; step /= 2) {
      if (is_in_run(begin, last + step)) last += step;
    }
    return last + 1;
  }

  __device__ uint32_t first_item_of_group(uint32_t position) const {
    return (share_.first_group + (position >> words_.segment_bits)) * plan_.group_rows;
  }

  __device__ std::byte* target_of(uint32_t position) const {
    const uint32_t items[1] = {first_item_of_group(position)};
    uint32_t group[1];
    offsets_of(plan_.walk, plan_.group_strides_bytes, items, group);
    const auto key = key_at(position) * static_cast<uint32_t>(plan_.partitions.value());
    return plan_.table + group[0] + (key + share_.partition) * plan_.key_bytes +
           column_ * plan_.row.table_column_bytes;
  }

  // The rows of a batch are loaded together.
  template <int kBatch>
  __device__ RunTotal<Form> reduce(uint32_t begin, uint32_t end) const {
    const uint32_t first_item = first_item_of_group(begin);
    const uint32_t place_mask = (1U << plan_.place_bits) - 1;
    RunTotal<Form> total;
#pragma unroll 1
    for (; begin < end; begin += kBatch) {
      uint32_t items[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        items[i] = first_item + (words_.data[min(begin + i, end - 1)] & place_mask);
      }
      uint32_t offsets[kBatch];
      offsets_of(plan_.walk, plan_.walk.direct, items, offsets);
      typename Form::Loaded rows[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (begin + i < end) rows[i] = Form::load_source(plan_.spread, source_ + offsets[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (begin + i >= end) break;
        total.take(plan_.reduction.op, unpacked<typename Form::Elements>(rows[i]));
      }
    }
    return total;
  }

  const PartitionedPlan& plan_;
  const Share& share_;
  const Words& words_;
  Shared& shared_;
  uint32_t team_;
  uint32_t lane_;
  int64_t column_;
  const std::byte* source_;
};

template <class Form>
__global__ __launch_bounds__(
    kPartitionThreads, Form::kVector == 1
                           ? resident_blocks(2, 1)
                           : 1) void reduce_partitions(const __grid_constant__ PartitionedPlan plan,
                                                       KernelCheck check) {
  extern __shared__ uint32_t word_data[];
  __shared__ typename RunReducer<Form>::Shared shared;
  __shared__ uint32_t appended;
  static_assert(sizeof(shared) + sizeof(appended) <= partition_static_bytes(Form::kVector));
  if (threadIdx.x == 0) appended = shared.long_runs = 0;
  __syncthreads();

  // With one group, collecting is the self-check.
  const bool checks_by_collecting = check.gate == Gate::kSelfCheck && plan.groups == 1;
  if (checks_by_collecting) check.gate = Gate::kNone;
  gated(check, plan.walk.lists, [&](bool& bad, auto is_open) {
    const Share share = share_of_block(plan);
    if (plan.takes_whole_groups()) {
      collect_groups(plan, share, word_data, bad);
    } else if (plan.group_rows > 2 * kPartitionThreads) {
      collect_partition<kLongBatch<Form>>(plan, share, word_data, appended, bad);
    } else {
      collect_partition<2>(plan, share, word_data, appended, bad);
    }
    if ((__syncthreads_or(bad) != 0 && checks_by_collecting) || !is_open()) return;

    const Words words = plan.takes_whole_groups()
                            ? Words{word_data, plan.block_words(), plan.place_bits}
                            : Words{word_data, appended, kWarpSize - __clz(max(appended, 1U) - 1)};
    if (words.segment_bits > kMaxRankedBits) {
      sort_by_network(words);
    } else if (words.segment_bits > 0) {
      sort_by_rank(words);
    }
    const RunReducer<Form> reducer(plan, share, words, shared);
    reducer.reduce_short_runs();
    __syncthreads();
    reducer.reduce_long_runs();
  });
}

}  // namespace

cudaError_t launch(const PartitionedPlan& plan, KernelCheck check, cudaStream_t stream) {
  void (*kernel)(PartitionedPlan, KernelCheck) = nullptr;
  with_run_form(plan, [&]<class Form>(Form) { kernel = reduce_partitions<Form>; });
  const int word_bytes = static_cast<int>(plan.block_words() * sizeof(uint32_t));
  if (partition_static_bytes(plan.row.vector) + word_bytes > kDefaultBlockSharedBytes) {
    // The same value for every launch, so that threads cannot undo each other's.
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMaxGroupRows * sizeof(uint32_t));
    if (error != cudaSuccess) return error;
  }
  kernel<<<plan.grid.blocks, plan.grid.threads, word_bytes, stream>>>(plan, check);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
