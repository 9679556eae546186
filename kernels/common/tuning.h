// Every threshold by which a planner chooses. Each may be set, from 1 to kMaxTuningValue, while a
// process runs, and every setting gives right results.
//
// Each field gives its evidence. "Counted" means chosen by the simulator's counts of instructions
// and sectors, and "estimated" by its time model. None has been timed on a GPU.
//
// Two kinds of constant are elsewhere: those that a kernel is compiled with, and those that fix the
// order of a sum in the sorted scatter, the segment ops and the loss.
#pragma once

#include <cstdint>

namespace surefoot::kernels {

inline constexpr int64_t kMaxTuningValue = int64_t{1} << 30;

struct Tuning {
  // Up to here, checking again in every block costs less than a check pass. The entries of a list
  // that is not packed count twice. Estimated.
  int64_t check_max_entries_per_block = 8192;
  // About as many blocks as an H100 holds at once. A move that checks in every block has no more.
  // A scatter whose blocks would together read more than these takes a check pass. Estimated.
  int64_t check_max_blocks = 1024;

  // One warp reports on this many entries in about 20 ms. Longer lists pay a launch for a report
  // pass, beside the 10 microseconds or more that they take to read. Estimated.
  int64_t check_max_entries_per_warp = 1 << 22;

  // In a shorter misaligned run, the head and the tail are most of the vectors. Unmeasured.
  int64_t move_min_realigned_words = 24;

  // The turns over which a warp spreads the cost of locating its rows. Unmeasured.
  int64_t atomic_min_turns = 4;
  // The columns of a wide row that one block takes. Unmeasured.
  int64_t atomic_tile_columns = 128;
  // A spread row takes fewer instructions, but touches a sector in more than one atomic. Counted.
  int64_t atomic_min_spread_elements = 7;
  // From here, single elements queue at the table for longer than bins take to add. Estimated.
  int64_t atomic_min_items_per_bin = 64;
  // Estimated for an H100 and rows of 256 bytes, in microseconds, against the sorted scatter's 27:
  // 2^14 rows take 14 to 17 with uniform ids, but 32 to 41 with Zipf ones.
  int64_t partition_max_group_rows = 1 << 13;
  // What a block is given at least: half of its teams, so that few get a second row. Estimated.
  int64_t partition_block_rows = 16;
  // Up to here, sorting in blocks takes less than the two more launches of staging. Estimated.
  int64_t partition_max_preferred_rows = 1 << 12;
  // Staging clears and reads a float for each element of the table. Sorting a row takes as long as
  // that does for the first figure, and the sorted scatter's further launches for the second.
  // Against the partitioned scatter, the third takes the second's place. Estimated.
  int64_t staged_elements_per_row = 8;
  int64_t staged_elements_per_sort = 1 << 22;
  int64_t staged_elements_per_partitioning = 1 << 19;
  // Blocks of about this size spread a short sorted list over more multiprocessors. Unmeasured.
  int64_t scatter_sorted_block_threads = 128;

  // Bags are cut into pieces until there are this many threads, or a piece of the mean bag is this
  // short. Estimated.
  int64_t bag_wanted_threads = 1 << 16;
  int64_t bag_min_piece_rows = 4;

  // Our sort takes only the lists between these two, where it has fewer launches than CUB's and
  // that decides. Up to the first, CUB sorts in one block. Past the second, adding up every block's
  // counts costs ours more than the launches save. Estimated.
  int64_t sort_max_cub_block_entries = 1 << 12;
  int64_t sort_min_cub_entries = (1 << 18) + 1;

  // The most that a launch's table of parts may take, if the driver allows it. Unmeasured.
  int64_t stack_max_table_bytes = 32764;
  // Realigning pays for a run's ragged ends once it replaces this many words, and for a box's,
  // which may be a storage's too, at the second figure. Counted.
  int64_t stack_min_realigned_run_words = 64;
  int64_t stack_min_realigned_box_words = 768;
  // Parts interleave only up to this mean width, past which few sectors are shared. Counted.
  int64_t stack_max_interleaved_bytes = 512;
  // Parts of this few narrow words are too short to realign, so they interleave even if they share
  // no sector. Unmeasured.
  int64_t stack_max_interleaved_words = 64;
  // With fewer rows, an interleaving thread cannot repay finding its column. Unmeasured.
  int64_t stack_min_interleaved_rows = 8;
  // Rows this long take one to a step, so that a thread's loads share their sectors. Unmeasured.
  int64_t stack_long_row_bytes = 1024;

  // A larger copy is cut into several launches, and a larger gradient counts in 64 bits. In units
  // of 1,024. This is the most that 32-bit coordinates allow, and only tests gain by less.
  int64_t copy_max_launch_kibi_items = 1 << 20;
  // A transpose whose tiles would be emptier than this goes word by word. Estimated.
  int64_t copy_min_tile_percent = 30;
  // Adding this many taps takes a thread about as long as the launch for wide borders. Estimated.
  int64_t fold_max_own_taps = 16;

  // Upsampling and max pools. A thread takes up to this many rows, which spreads its set-up, while
  // that leaves this many warps. With fewer, a team shares each box. Estimated.
  int64_t plane_strip_rows = 16;
  int64_t plane_min_warps_per_multiprocessor = 12;
  int64_t plane_min_taps_per_member = 8;
  // A team also shares a box if its lanes would otherwise read more elements apart. Estimated.
  int64_t plane_max_lane_distance = 4;

  // A shorter row of logits is mostly ragged ends, so it is read by elements. Counted.
  int64_t loss_min_row_words = 8;
  // Once the device is full, the loss takes another block for each this many bytes. Every block
  // costs an atomic on one address. Estimated.
  int64_t loss_block_bytes = 128 << 10;
  // The most parts of rows that the last block joins. Estimated.
  int64_t loss_max_joined_parts = 2048;

  // Rows in a strip whose neighbours share source rows, and in one that only spreads a thread's
  // set-up. Longer strips do less work in all, but have fewer threads to hide latency. Counted.
  int64_t pool_overlapping_strip_rows = 16;
  int64_t pool_disjoint_strip_rows = 4;
  // A small pool is bound by latency, so its strips are cut until there are this many. Estimated.
  int64_t pool_min_warps_per_multiprocessor = 24;
  // If that leaves a strip shorter than this many rings, threads share taller ones. Estimated.
  int64_t pool_min_walk_rings = 2;
  // A shared strip has a window's source rows, and this many times what two share. Estimated.
  int64_t pool_shared_overlaps = 2;
  // The most rows that a signal takes from its planes, for a thread to walk down. Unmeasured.
  int64_t pool_max_signal_rows = 8;
  // From this many windows over each sample, a signal is staged in shared memory. Estimated.
  int64_t pool_min_signal_overlap = 4;
  // From this distance between the windows of neighbouring threads, a planar walk wastes most of
  // each sector that it asks for. Counted.
  int64_t pool_wide_step_elements = 6;
  // The fewest taps for which one more thread on a window pays for its set-up and its share of the
  // final sum (estimated), and the fewest for which a second launch does (counted).
  int64_t pool_taps_per_member = 6;
  int64_t pool_taps_per_part = 32;
  // Below this many taps, a window is shared only to make loads coalesce. Counted.
  int64_t pool_large_window_taps = 48;
  // What a row mean's thread takes at least, and at most if the device would be idle. Counted.
  int64_t pool_min_row_share_bytes = 48;
  int64_t pool_max_row_share_bytes = 256;
};

}  // namespace surefoot::kernels
