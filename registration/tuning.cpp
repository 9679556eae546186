// Private ops that read and override the planners' thresholds, for the benchmark.

#include <torch/library.h>

#include <forward_list>
#include <mutex>

#include "backend/core/call_device.h"
#include "backend/core/compat.h"
#include "backend/core/words.h"

namespace surefoot::registration {
namespace {

using backend::letters_of;
using kernels::Tuning;

#define SUREFOOT_FIELD(name) std::pair(#name, &Tuning::name)
constexpr std::array kFields{SUREFOOT_FIELD(check_max_entries_per_block),
                             SUREFOOT_FIELD(check_max_entries_per_warp),
                             SUREFOOT_FIELD(check_max_blocks),
                             SUREFOOT_FIELD(move_min_realigned_words),
                             SUREFOOT_FIELD(atomic_min_turns),
                             SUREFOOT_FIELD(atomic_tile_columns),
                             SUREFOOT_FIELD(atomic_min_spread_elements),
                             SUREFOOT_FIELD(atomic_min_items_per_bin),
                             SUREFOOT_FIELD(partition_max_group_rows),
                             SUREFOOT_FIELD(partition_block_rows),
                             SUREFOOT_FIELD(partition_max_preferred_rows),
                             SUREFOOT_FIELD(staged_elements_per_row),
                             SUREFOOT_FIELD(staged_elements_per_sort),
                             SUREFOOT_FIELD(staged_elements_per_partitioning),
                             SUREFOOT_FIELD(scatter_sorted_block_threads),
                             SUREFOOT_FIELD(bag_wanted_threads),
                             SUREFOOT_FIELD(bag_min_piece_rows),
                             SUREFOOT_FIELD(sort_max_cub_block_entries),
                             SUREFOOT_FIELD(sort_min_cub_entries),
                             SUREFOOT_FIELD(stack_max_table_bytes),
                             SUREFOOT_FIELD(stack_min_realigned_run_words),
                             SUREFOOT_FIELD(stack_min_realigned_box_words),
                             SUREFOOT_FIELD(stack_max_interleaved_bytes),
                             SUREFOOT_FIELD(stack_max_interleaved_words),
                             SUREFOOT_FIELD(stack_min_interleaved_rows),
                             SUREFOOT_FIELD(stack_long_row_bytes),
                             SUREFOOT_FIELD(copy_max_launch_kibi_items),
                             SUREFOOT_FIELD(copy_min_tile_percent),
                             SUREFOOT_FIELD(fold_max_own_taps),
                             SUREFOOT_FIELD(plane_strip_rows),
                             SUREFOOT_FIELD(plane_min_warps_per_multiprocessor),
                             SUREFOOT_FIELD(plane_min_taps_per_member),
                             SUREFOOT_FIELD(plane_max_lane_distance),
                             SUREFOOT_FIELD(loss_min_row_words),
                             SUREFOOT_FIELD(loss_block_bytes),
                             SUREFOOT_FIELD(loss_max_joined_parts),
                             SUREFOOT_FIELD(pool_overlapping_strip_rows),
                             SUREFOOT_FIELD(pool_disjoint_strip_rows),
                             SUREFOOT_FIELD(pool_min_warps_per_multiprocessor),
                             SUREFOOT_FIELD(pool_min_walk_rings),
                             SUREFOOT_FIELD(pool_shared_overlaps),
                             SUREFOOT_FIELD(pool_max_signal_rows),
                             SUREFOOT_FIELD(pool_min_signal_overlap),
                             SUREFOOT_FIELD(pool_wide_step_elements),
                             SUREFOOT_FIELD(pool_taps_per_member),
                             SUREFOOT_FIELD(pool_taps_per_part),
                             SUREFOOT_FIELD(pool_large_window_taps),
                             SUREFOOT_FIELD(pool_min_row_share_bytes),
                             SUREFOOT_FIELD(pool_max_row_share_bytes)};
#undef SUREFOOT_FIELD
static_assert(kFields.size() * sizeof(int64_t) == sizeof(Tuning), "list every field");

c10::Dict<std::string, int64_t> tuning_by_name() {
  c10::Dict<std::string, int64_t> values;
  const Tuning* tuning = backend::process_tuning;
  for (const auto& [name, field] : kFields) values.insert(name, tuning->*field);
  return values;
}

void set_tuning(SchemaString wanted, int64_t value) {
  static std::mutex mutex;
  static auto* versions = new std::forward_list<Tuning>;  // a running call may hold any of them
  const std::lock_guard lock(mutex);
  std::string known;
  for (const auto& [name, field] : kFields) {
    known += c10::str("\n  ", name);
    if (letters_of(name) != letters_of(view_of(wanted))) continue;
    TORCH_CHECK_VALUE(value >= 1 && value <= kernels::kMaxTuningValue, name,
                      " must be between 1 and ", kernels::kMaxTuningValue, ", not ", value);
    versions->emplace_front(*backend::process_tuning.load()).*field = value;
    backend::process_tuning = &versions->front();
    return;
  }
  TORCH_CHECK_VALUE(false, "Surefoot has no threshold named '", wanted, "'. It has:", known);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(surefoot, m) {
  m.def("_tuning() -> Dict(str, int)", &tuning_by_name);
  m.def("_set_tuning(str name, int value) -> ()", &set_tuning);
}

}  // namespace surefoot::registration
