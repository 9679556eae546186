// A thread owns one column of one chunk of the sorted list, and walks the chunk in order. No two
// threads write the same element, so there are no atomics and no barriers.

#include "kernels/common/fault.cuh"
#include "kernels/common/word.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/reduction.cuh"

namespace surefoot::kernels::inline indexing {
namespace {

// Entries whose loads are issued together.
constexpr int kBatch = 4;
constexpr uint32_t kPastTheEnd = UINT32_MAX;

enum class Pass : uint8_t { kFirst, kLater };
enum class Ops : uint8_t { kSumOrMean, kAny };
enum class Layout : uint8_t { kPacked, kSpread };

template <class T, int kVector, Pass kPass, Ops kOps, Layout kLayout>
class ChunkReducer {
  using Acc = Accumulator<T>;
  using Source = Pack<std::conditional_t<kPass == Pass::kFirst, T, Acc>, kVector>;
  using Target = Pack<T, kVector>;

 public:
  __device__ ChunkReducer(const RunsPlan& plan, uint32_t chunk, int64_t column)
      : plan_(plan),
        chunk_(chunk),
        column_(column),
        source_(plan.source + column * plan.row.dense_column_bytes),
        table_(plan.table + column * plan.row.table_column_bytes) {}

  __device__ void run() {
    const uint32_t begin = chunk_ * kRunChunk;
    const uint32_t end = min(begin + kRunChunk, static_cast<uint32_t>(plan_.entries.size));
    key_ = plan_.entries.keys[begin];
    began_earlier_ = begin > 0 && plan_.entries.keys[begin - 1] == key_;
    if (plan_.partial_entries.size != 0 && column_ == 0) {
      plan_.partial_entries.keys[2 * chunk_] = key_;
      plan_.partial_entries.keys[2 * chunk_ + 1] = plan_.entries.keys[end - 1];
      plan_.partial_entries.counts[2 * chunk_] = 0;
    }
#pragma unroll 1
    for (uint32_t entry = begin; entry < end; entry += kBatch) reduce_batch(entry);
    if (plan_.partial_entries.size != 0) leave_partial(2 * chunk_ + 1);
  }

 private:
  // Entries past the end of the list have no rows, and share a key that ends the last run.
  __device__ void reduce_batch(uint32_t first) {
    const RunsPlan::Entries& entries = plan_.entries;
    const auto size = static_cast<uint32_t>(entries.size);
    uint32_t next_keys[kBatch];
    uint32_t rows[kBatch];  // in a later pass, the counts
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      next_keys[i] = first + i + 1 < size ? entries.keys[first + i + 1] : kPastTheEnd;
      if constexpr (kPass == Pass::kFirst) {
        rows[i] = first + i < size ? entries.rows[first + i] : kNoRow;
      } else {
        rows[i] = first + i < size ? entries.counts[first + i] : 0;
      }
    }
    const auto has_value = [&](int i) { return rows[i] != (kPass == Pass::kFirst ? kNoRow : 0); };

    Source values[kBatch];
    Target olds[kBatch] = {};
    bool run_has_value = count_ != 0;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t row = kPass == Pass::kFirst ? rows[i] : first + i;
      if (has_value(i)) values[i] = load_source(source_ + row * plan_.source_unit_bytes);
      run_has_value |= has_value(i);
      const uint32_t key = i == 0 ? key_ : next_keys[i - 1];
      if (next_keys[i] == key) continue;
      if (run_has_value && plan_.reduction.include_self) {
        olds[i] = load_elements(target_of(key), plan_.row.table_column_bytes);
      }
      run_has_value = false;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (has_value(i)) take(values[i], first + i, kPass == Pass::kFirst ? 1 : rows[i]);
      if (next_keys[i] != key_) end_run(olds[i], next_keys[i]);
    }
  }

  __device__ void take(const Source& value, uint32_t entry, uint32_t count) {
    if constexpr (kOps == Ops::kSumOrMean) {
      const auto* scales = reinterpret_cast<const Acc*>(plan_.entries.scales);
      const Acc scale = kPass == Pass::kFirst && scales != nullptr ? scales[entry] : Acc{1};
#pragma unroll
      for (int i = 0; i < kVector; ++i) total_[i] += scale * static_cast<Acc>(value[i]);
    } else {
      const auto element = static_cast<Acc>(value[0]);
      total_[0] = count_ == 0 ? element : combine(plan_.reduction.op, total_[0], element);
    }
    count_ += count;
  }

  __device__ void end_run(const Target& old, uint32_t next_key) {
    if (began_earlier_) {
      leave_partial(2 * chunk_);
    } else if (count_ != 0) {
      store_target(finished(old));
    }
#pragma unroll
    for (Acc& element : total_) element = Acc{};
    count_ = 0;
    key_ = next_key;
    began_earlier_ = false;
  }

  __device__ Target finished(const Target& old) const {
    const Reduction& reduction = plan_.reduction;
    const Reduce op = kOps == Ops::kSumOrMean ? Reduce::kSum : reduction.op;
    Acc results[kVector];
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      results[i] = op == Reduce::kSum ? scaled(reduction, total_[i]) : total_[i];
      if (kOps == Ops::kSumOrMean || reduction.include_self) {  // `old` is 0 if it is left out
        results[i] = combine(op, static_cast<Acc>(old[i]), results[i]);
      }
    }
    if (reduction.op == Reduce::kMean) {
#pragma unroll
      for (Acc& result : results) result = mean(result, count_ + reduction.include_self);
    }
    Target target;
#pragma unroll
    for (int i = 0; i < kVector; ++i) target[i] = static_cast<T>(results[i]);
    return target;
  }

  // Integers round down, as in stock.
  __device__ static Acc mean(Acc sum, uint32_t count) {
    if constexpr (std::is_floating_point_v<Acc>) {
      return sum / static_cast<Acc>(count);
    } else {
      const int64_t quotient = sum / int64_t{count};
      return static_cast<Acc>(quotient * count > sum ? quotient - 1 : quotient);
    }
  }

  __device__ void leave_partial(uint32_t entry) const {
    if (column_ == 0) plan_.partial_entries.counts[entry] = count_;
    if (count_ == 0) return;
    constexpr int kPiece = kVector < 4 ? kVector : 4;
    auto* values = reinterpret_cast<Acc*>(plan_.partial_values) +
                   (entry * plan_.row.columns + column_) * kVector;
#pragma unroll
    for (int i = 0; i < kVector; i += kPiece) {
      Pack<Acc, kPiece> piece;
#pragma unroll
      for (int j = 0; j < kPiece; ++j) piece[j] = total_[i + j];
      piece.store(values + i);
    }
  }

  // In a spread row, how many elements past its first the thread's `i`th lies. One that would be
  // past the end repeats the first, so the thread stores the same value there twice.
  __device__ int64_t distance_to(int i) const {
    const int64_t distance = i * plan_.row.columns;
    return column_ + distance < plan_.row.spread_elements ? distance : 0;
  }

  __device__ Target load_elements(const std::byte* first, int64_t stride_bytes) const {
    if constexpr (kLayout == Layout::kPacked) {
      return Target::load(first);
    } else {
      Target elements;
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        elements[i] = *reinterpret_cast<const T*>(first + distance_to(i) * stride_bytes);
      }
      return elements;
    }
  }

  __device__ Source load_source(const std::byte* first) const {
    if constexpr (kPass == Pass::kFirst) {
      return load_elements(first, plan_.row.dense_column_bytes);
    } else {
      return Source::load(first);  // partial results are packed in either layout
    }
  }

  __device__ void store_target(const Target& elements) const {
    if constexpr (kLayout == Layout::kPacked) {
      elements.store(target_of(key_));
    } else {
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        std::byte* address = target_of(key_) + distance_to(i) * plan_.row.table_column_bytes;
        *reinterpret_cast<T*>(address) = elements[i];
      }
    }
  }

  __device__ std::byte* target_of(uint32_t key) const {
    return table_ + key * plan_.table_unit_bytes;
  }

  const RunsPlan& plan_;
  uint32_t chunk_;
  int64_t column_;
  const std::byte* source_;
  std::byte* table_;

  // The run in hand.
  uint32_t key_ = 0;
  uint32_t count_ = 0;
  bool began_earlier_ = false;
  Acc total_[kVector] = {};
};

// Runs at under half occupancy. With the table's old values, a thread holds up to 128 bytes in
// flight, and that is what hides latency here.
template <class T, int kVector, Pass kPass, Ops kOps, Layout kLayout = Layout::kPacked>
__global__ __launch_bounds__(kRunThreads, 4) void reduce_runs(const __grid_constant__ RunsPlan plan,
                                                              FaultSlot gate) {
  const uint32_t thread = blockIdx.x * kRunThreads + threadIdx.x;
  const uint32_t chunk = thread >> plan.row.lanes_log2;
  if (uint64_t{chunk} * kRunChunk >= static_cast<uint32_t>(plan.entries.size) || has_failed(gate)) {
    return;
  }
  const int64_t step = int64_t{gridDim.y} << plan.row.lanes_log2;
#pragma unroll 1
  for (int64_t column = (blockIdx.y << plan.row.lanes_log2) + (thread & (plan.row.lanes() - 1));
       column < plan.row.columns; column += step) {
    ChunkReducer<T, kVector, kPass, kOps, kLayout>(plan, chunk, column).run();
  }
}

using Kernel = void (*)(RunsPlan, FaultSlot);

template <class T, Pass kPass>
Kernel kernel_for(const RunsPlan& plan) {
  if constexpr (kIsFloating<T>) {
    constexpr Ops kSums = Ops::kSumOrMean;
    if constexpr (!std::is_same_v<T, double>) {
      constexpr int kPacked = kIsHalfType<T> && kPass == Pass::kFirst ? 8 : 4;
      if (plan.row.spread_elements != 0) {
        return reduce_runs<T, kSpreadElements, kPass, kSums, Layout::kSpread>;
      }
      if (plan.row.vector > 1) return reduce_runs<T, kPacked, kPass, kSums>;
    }
    if (plan.reduction.op == Reduce::kSum || plan.reduction.op == Reduce::kMean) {
      return reduce_runs<T, 1, kPass, kSums>;
    }
  }
  return reduce_runs<T, 1, kPass, Ops::kAny>;
}

}  // namespace

cudaError_t launch(const RunsPlan& plan, FaultSlot gate, cudaStream_t stream) {
  const int64_t threads = int64_t{plan.chunks()} * plan.row.lanes();
  const dim3 blocks(ceil_div<int64_t>(threads, kRunThreads),
                    std::min(ceil_div<int64_t>(plan.row.columns, plan.row.lanes()), kMaxBlocksY));
  with_dtype(plan.dtype, [&](auto element) {
    using T = decltype(element);
    const Kernel kernel = plan.entries.rows != nullptr ? kernel_for<T, Pass::kFirst>(plan)
                                                       : kernel_for<T, Pass::kLater>(plan);
    kernel<<<blocks, kRunThreads, 0, stream>>>(plan, gate);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline indexing
