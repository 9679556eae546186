// %tid, %laneid and the other read-only registers. Each use computes the value into a temporary.
#include "isa/instruction_set.h"
#include "machine/block.h"
#include "machine/card.h"
#include "machine/grid.h"

namespace surefoot::simulator {
namespace {

// `immediate` is the axis, for a register that has one.
template <class Read>
void fill(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto axis = static_cast<int>(instruction.immediate);
  write_lanes(warp, instruction.operands[0], lanes,
              [&](int lane) { return Read{}(warp, lane, axis); });
}

template <class Read>
Value emit_read(Emitter& emitter, Read, int axis = 0) {
  constexpr Type kType = type_of<std::invoke_result_t<Read, const Warp&, int, int>>();
  const Value value = emitter.temporary(kType);
  emitter.emit(fill<Read>, {result(value, kType)}).immediate = axis;
  return value;
}

uint32_t along(uint3 vector, int axis) { return std::array{vector.x, vector.y, vector.z}[axis]; }

Value read_vector(Emitter& e, std::string_view name, int axis) {
  if (name == "%tid") {
    return emit_read(
        e, [](const Warp& w, int lane, int a) { return w.grid.thread_indices[w.index][a][lane]; },
        axis);
  }
  if (name == "%ctaid") {
    return emit_read(e, [](const Warp& w, int, int a) { return along(w.block.index, a); }, axis);
  }
  if (name == "%ntid") {
    return emit_read(
        e, [](const Warp& w, int, int a) { return along(w.grid.launch.block_shape, a); }, axis);
  }
  if (name == "%nctaid") {
    return emit_read(
        e, [](const Warp& w, int, int a) { return along(w.grid.launch.grid_shape, a); }, axis);
  }
  throw Unsupported();
}

// The "axis" of a lane mask says which of the lanes below, at and above a lane it has.
enum LaneRelation { kBelow = 1, kSelf = 2, kAbove = 4 };

Value read_lane_mask(Emitter& e, int relations) {
  const auto mask = [](const Warp&, int lane, int wanted) -> LaneMask {
    const LaneMask self = kLaneBits[lane];
    return ((wanted & kBelow) != 0 ? self - 1 : 0) | ((wanted & kSelf) != 0 ? self : 0) |
           ((wanted & kAbove) != 0 ? ~(self | (self - 1)) : 0);
  };
  return emit_read(e, mask, relations);
}

// Time advances by the instructions of finished turns, and by a step whenever it is read.
Value read_clock(Emitter& e) {
  constexpr uint64_t kTicksPerRead = 1000;
  e.emit([](Warp& warp, const Instruction&, LaneMask) { warp.grid.clock += kTicksPerRead; }, {});
  return emit_read(e, [](const Warp& w, int, int) { return w.grid.clock; });
}

}  // namespace

Value read_special_register(Emitter& emitter, std::string_view name) {
  if (name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z")) {
    return read_vector(emitter, name.substr(0, name.size() - 2), name.back() - 'x');
  }
  if (name == "WARP_SZ") return kWarpSize;
  if (name == "%nsmid") return card().multiprocessors;
  if (name == "%nwarpid") return card().threads / kWarpSize;
  if (name == "%lanemask_eq") return read_lane_mask(emitter, kSelf);
  if (name == "%lanemask_lt") return read_lane_mask(emitter, kBelow);
  if (name == "%lanemask_le") return read_lane_mask(emitter, kBelow | kSelf);
  if (name == "%lanemask_gt") return read_lane_mask(emitter, kAbove);
  if (name == "%lanemask_ge") return read_lane_mask(emitter, kAbove | kSelf);
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer") return read_clock(emitter);
  if (name == "%laneid") return emit_read(emitter, [](const Warp&, int lane, int) { return lane; });
  if (name == "%warpid") return emit_read(emitter, [](const Warp& w, int, int) { return w.index; });
  if (name == "%smid") {
    return emit_read(
        emitter, [](const Warp& w, int, int) { return w.block.index.x % card().multiprocessors; });
  }
  if (name == "%dynamic_smem_size") {
    return emit_read(emitter, [](const Warp& w, int, int) -> uint32_t {
      return w.grid.launch.shared_bytes - w.grid.launch.program->static_shared_bytes;
    });
  }
  throw Unsupported();
}

// Not a literal, because the static size is known only when the whole kernel has been decoded.
Value read_dynamic_shared_address(Emitter& emitter) {
  return emit_read(emitter, [](const Warp& w, int, int) -> uint32_t {
    return w.grid.launch.program->static_shared_bytes;
  });
}

}  // namespace surefoot::simulator
