// The kernel of a SegmentReducePlan.

#include "kernels/common/team.cuh"
#include "kernels/segments/launch.h"
#include "kernels/segments/reducers.cuh"

namespace surefoot::kernels::segments {
namespace {

// What one team reduces: entries [begin, end) of the sorted order, of which the chunks
// [first_chunk, end_chunk) are ready among the partials.
struct Share {
  int segment = 0;
  int begin = 0;
  int end = 0;
  int first_chunk = 0;
  int end_chunk = 0;
};

// Empty if the chunk spans two segments, or holds bad entries.
__device__ __forceinline__ Share share_of_chunk(const SegmentReducePlan& plan, int chunk) {
  const Segments& segments = plan.segments;
  Share share{0, chunk << plan.chunk_bits, (chunk + 1) << plan.chunk_bits};
  if (segments.starts == nullptr) return share;
  share.segment = segments.pairs.keys[share.begin];  // the count of segments, for a bad entry
  return share.segment < segments.count && share.end <= segments.starts[share.segment + 1]
             ? share
             : Share{};
}

__device__ __forceinline__ Share share_of_segment(const SegmentReducePlan& plan, int segment) {
  const int32_t* starts = plan.segments.starts;
  Share share{segment, 0, plan.segments.entries};
  if (starts != nullptr) share = {segment, starts[segment], starts[segment + 1]};
  share.first_chunk = (share.begin + (1 << plan.chunk_bits) - 1) >> plan.chunk_bits;
  share.end_chunk = max(share.end >> plan.chunk_bits, share.first_chunk);
  return share;
}

// The first launch has a team for each chunk, and the second one for each segment. The members take
// the entries in turn, so neighbouring threads read neighbouring rows if the ids came sorted.
template <class Group, class Reducer>
__global__ void __launch_bounds__(
    kTeamThreads, (segment_blocks<Group, !std::is_same_v<Reducer, SumReducer<Group>>>()))
    reduce_segments(const __grid_constant__ SegmentReducePlan plan,
                    const SegmentReducePlan::Stage stage, const bool over_chunks) {
  using State = typename Reducer::State;
  constexpr int kBatch = Reducer::kBatch;
  const TeamSeat seat(stage.team);
  const auto [item_block, tile] = plan.channels.tiles.divmod(blockIdx.x);
  const int item = item_block * stage.team.items_per_block() + seat.item;
  const int group = (tile << stage.team.group_bits) + seat.group;
  const auto partial = [&](int chunk) -> State& {
    const int64_t groups = plan.channels.tiles.value() << stage.team.group_bits;
    return reinterpret_cast<State*>(plan.partials)[chunk * groups + group];
  };

  Share share;
  if (item < stage.items)
    share = over_chunks ? share_of_chunk(plan, item) : share_of_segment(plan, item);
  if (over_chunks && share.begin == share.end) return;  // the team is the whole block
  const SegmentTask<Group> task{plan, {plan.channels, group}, share.segment};

  State state{};
  const int members = stage.team.members();
#pragma unroll 2
  for (int chunk = share.first_chunk + seat.member; chunk < share.end_chunk; chunk += members) {
    const State ready = partial(chunk);
    state.add(ready);
  }

  const int gap_begin = share.first_chunk << plan.chunk_bits;
  const int gap = (share.end_chunk - share.first_chunk) << plan.chunk_bits;
  const int end = share.end - gap;
#pragma unroll 1
  for (int first = share.begin + seat.member; first < end; first += kBatch * members) {
    int rows[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int entry = min(first + i * members, end - 1);
      rows[i] = entry < gap_begin ? entry : entry + gap;
    }
    if (plan.segments.pairs.values != nullptr) {
#pragma unroll
      for (int& row : rows) row = plan.segments.pairs.values[row];
    }
    const int count = ((end - first - 1) >> stage.team.member_bits) + 1;
    Reducer::add_rows(task, {rows, count, task.group.load(plan.operands.x, rows)}, state);
  }
  sum_over_team(state, stage.team);

  if (seat.member != 0 || item >= stage.items) return;
  if (over_chunks) {
    partial(item) = state;
  } else {
    Reducer::finish(task, state, share.end - share.begin);
  }
}

template <SegmentReduction kReduction, class Group, class Reducer>
void launch_stages(const SegmentReducePlan& plan, cudaStream_t stream) {
  static_assert(sizeof(typename Reducer::State) ==
                state_bytes(kReduction, sizeof(typename Reducer::Sum)));
  for (const bool over_chunks : {true, false}) {
    const SegmentReducePlan::Stage& stage = over_chunks ? plan.over_chunks : plan.over_segments;
    if (stage.items == 0) continue;
    reduce_segments<Group, Reducer>
        <<<stage.grid.blocks, stage.grid.threads, 0, stream>>>(plan, stage, over_chunks);
  }
}

}  // namespace

cudaError_t launch(const SegmentReducePlan& plan, cudaStream_t stream) {
  with_channel_group(plan.channels, [&]<class Group>(std::type_identity<Group>) {
    switch (plan.reduction) {
      case SegmentReduction::kMean:
      case SegmentReduction::kSum:
        return launch_stages<SegmentReduction::kSum, Group, SumReducer<Group>>(plan, stream);
      case SegmentReduction::kMax:
        return launch_stages<SegmentReduction::kMax, Group, MaxReducer<Group>>(plan, stream);
      case SegmentReduction::kMoments:
        return launch_stages<SegmentReduction::kMoments, Group, MomentsReducer<Group>>(plan,
                                                                                       stream);
      case SegmentReduction::kGradSums:
        return launch_stages<SegmentReduction::kGradSums, Group, GradSumsReducer<Group>>(plan,
                                                                                         stream);
    }
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::segments
