// The building blocks of handlers. Their loops cover all 32 lanes, so that they vectorize; results
// for lanes that are switched off are computed and dropped.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "isa/types.h"
#include "machine/warp.h"

namespace surefoot::simulator {

// How a lane holds a T. A narrow integer is extended when it is written and cut when it is read.
template <class T>
using Cell = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
T from_cell(Cell<T> cell) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(cell);
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(cell);
  } else {
    return {static_cast<decltype(T::bits)>(cell)};
  }
}

template <class T>
Cell<T> to_cell(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Cell<T>>(+value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Cell<T>>(value);
  } else {
    return value.bits;
  }
}

constexpr Row<LaneMask> kLaneBits = [] {
  Row<LaneMask> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = LaneMask{1} << lane;
  return bits;
}();

// An operand's value in each lane.
template <class T>
class Input {
 public:
  Input(const Warp& warp, Operand operand) : cells_(warp.row<Cell<T>>(operand)) {}
  T operator[](int lane) const { return from_cell<T>(cells_[lane]); }

 private:
  const Row<Cell<T>>& cells_;
};

template <>
class Input<bool> {
 public:
  Input(const Warp& warp, Operand operand) : lanes_(warp.predicate(operand)) {}
  bool operator[](int lane) const { return (lanes_ & kLaneBits[lane]) != 0; }

 private:
  LaneMask lanes_;
};

template <class Cell>
[[gnu::noinline]] void blend(Row<Cell>& target, const Row<Cell>& values, LaneMask lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const Cell keep = (lanes & kLaneBits[lane]) != 0 ? Cell{0} : ~Cell{0};
    target[lane] = (target[lane] & keep) | (values[lane] & ~keep);
  }
}

inline void write_predicate(Warp& warp, Operand target, LaneMask lanes, LaneMask values) {
  LaneMask& predicate = warp.predicate(target);
  predicate = (predicate & ~lanes) | (values & lanes);
}

// Sets `target` to `value_of(lane)` in each of `lanes`. The target may be one of the inputs.
template <class Function>
void write_lanes(Warp& warp, Operand target, LaneMask lanes, Function value_of) {
  using T = decltype(value_of(0));
  if constexpr (std::is_same_v<T, bool>) {
    LaneMask values = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      values |= kLaneBits[lane] & (LaneMask{0} - LaneMask{value_of(lane)});
    }
    write_predicate(warp, target, lanes, values);
  } else {
    alignas(CacheLine) Row<Cell<T>> values;
    for (int lane = 0; lane < kWarpSize; ++lane) values[lane] = to_cell(value_of(lane));
    if (lanes == kAllLanes) {
      warp.row<Cell<T>>(target) = values;
    } else {
      blend(warp.row<Cell<T>>(target), values, lanes);
    }
  }
}

template <class Function>
void for_each_lane(LaneMask lanes, Function visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// The handler for a lambda on one lane's values. Operand 0 is the result, and the inputs follow.
template <class Function, class Signature = decltype(&Function::operator())>
struct Lanewise;

template <class Function, class Result, class... Inputs>
struct Lanewise<Function, Result (Function::*)(Inputs...) const> {
  static constexpr std::array kTypes{type_of<Result>(), type_of<Inputs>()...};

  [[gnu::flatten]] static void run(Warp& warp, const Instruction& instruction, LaneMask lanes) {
    const auto apply = [&](Input<Inputs>... inputs) {
      write_lanes(warp, instruction.operands[0], lanes,
                  [&](int lane) { return Function{}(inputs[lane]...); });
    };
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      apply(Input<Inputs>(warp, instruction.operands[kIndex + 1])...);
    }(std::index_sequence_for<Inputs...>{});
  }
};

inline void do_nothing(Warp&, const Instruction&, LaneMask) {}

}  // namespace surefoot::simulator
