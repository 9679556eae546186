// `atom` and `red`. One host thread runs a launch, so a plain read and write is atomic.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "isa/instruction_set.h"
#include "machine/block.h"
#include "machine/grid.h"

namespace surefoot::simulator {
namespace {

// Operands: the old value, the value to combine with it, and the replacement of a `cas`.
template <class T, class Update>
void update_element(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  Row<Cell<T>>& results = warp.row<Cell<T>>(instruction.operands[0]);
  const Input<T> values(warp, instruction.operands[1]);
  const Input<T> replacements(warp, instruction.operands[2]);
  for_each_lane(lanes, [&](int lane) {
    std::byte* target = warp.pointers[lane] + instruction.immediate;
    T old;
    std::memcpy(&old, target, sizeof old);
    T updated;
    if constexpr (std::is_invocable_v<Update, T, T>) {
      updated = Update{}(old, values[lane]);
    } else {
      updated = Update{}(old, values[lane], replacements[lane]);
    }
    std::memcpy(target, &updated, sizeof updated);
    results[lane] = to_cell(old);
  });
}

template <class... Types, class Update>
Handler handler_for(Type type, Update) {
  Handler handler = nullptr;
  with_type<Types...>(type, [&]<class T>(T) { handler = update_element<T, Update>; });
  return handler;
}

template <class Update>
Handler integer_handler(Type type, Update update) {
  return handler_for<uint32_t, uint64_t, int32_t, int64_t>(type, update);
}

template <class Operation>
Handler float_handler(Type type, Operation) {
  return handler_for<float, double, Half, BFloat16, Pair<Half>, Pair<BFloat16>>(
      type, [](auto a, auto b) { return apply_float(Operation{}, a, b); });
}

float flushed(float a) {
  return std::fabs(a) < std::numeric_limits<float>::min() ? std::copysign(0.0F, a) : a;
}

Handler take_float_operation(Statement& s) {
  const Type type = s.type();
  s.ignore({"noftz"});
  if (s.take("min")) return float_handler(type, [](auto a, auto b) { return std::fmin(a, b); });
  if (s.take("max")) return float_handler(type, [](auto a, auto b) { return std::fmax(a, b); });
  if (!s.take("add")) throw Unsupported();
  const auto is_shared = [](std::string_view modifier) { return modifier.starts_with("shared"); };
  if (type == Type::kF32 && std::ranges::none_of(s.modifiers, is_shared)) {
    // The adder beside the L2 cache has no subnormals.
    return handler_for<float>(type,
                              [](float a, float b) { return flushed(flushed(a) + flushed(b)); });
  }
  return float_handler(type, std::plus<>());
}

Handler take_integer_operation(Statement& s) {
  const Type type = s.type();
  if (s.take("add")) {
    return integer_handler(
        type, []<class T>(T a, T b) { return static_cast<T>(to_cell(a) + to_cell(b)); });
  }
  if (s.take("min")) return integer_handler(type, [](auto a, auto b) { return std::min(a, b); });
  if (s.take("max")) return integer_handler(type, [](auto a, auto b) { return std::max(a, b); });
  if (s.take("and")) return integer_handler(type, std::bit_and<>());
  if (s.take("or")) return integer_handler(type, std::bit_or<>());
  if (s.take("xor")) return integer_handler(type, std::bit_xor<>());
  if (s.take("exch")) return integer_handler(type, [](auto, auto b) { return b; });
  if (s.take("inc")) {
    return handler_for<uint32_t>(type, [](uint32_t a, uint32_t b) { return a >= b ? 0 : a + 1; });
  }
  if (s.take("dec")) {
    return handler_for<uint32_t>(
        type, [](uint32_t a, uint32_t b) { return a == 0 || a > b ? b : a - 1; });
  }
  if (!s.take("cas")) throw Unsupported();
  return handler_for<uint16_t, uint32_t, uint64_t>(
      type, [](auto old, auto expected, auto desired) { return old == expected ? desired : old; });
}

// Shared memory has atomics for 32-bit integers only. For the rest, ptxas 12.9 emits a loop of
// LDS, the operation, ATOMS.CAST.SPIN, ISETP and BRA, on sm_75 and sm_90 alike.
constexpr int kInstructionsPerSwap = 5;

// Of the lanes that update one address, one leaves the loop in each round.
void count_swap_loop(Warp& warp, const Instruction&, LaneMask lanes) {
  if (warp.grid.meter == nullptr) return;
  const auto shared = reinterpret_cast<uintptr_t>(warp.block.shared.data());
  int rounds = 0;
  for_each_lane(lanes, [&](int lane) {
    const std::byte* target = warp.pointers[lane];
    if (reinterpret_cast<uintptr_t>(target) - shared >= warp.block.shared.size()) return;
    int rivals = 0;
    for_each_lane(lanes, [&](int other) { rivals += warp.pointers[other] == target ? 1 : 0; });
    rounds = std::max(rounds, rivals);
  });
  if (rounds > 0) warp.add_instructions(rounds * kInstructionsPerSwap - 1);
}

void atomic(Emitter& e, Statement& s) {
  const Type type = s.type();
  const size_t address = s.opcode == "atom" ? 1 : 0;  // `red` has no result
  const size_t length = take_vector_length(s);
  const std::vector<Value>& values = s.argument(address + 1).values;
  if (values.size() != length || (address == 1 && s.argument(0).values.size() != length)) {
    throw Unsupported();
  }
  const bool swaps = std::ranges::count(s.modifiers, "cas") != 0;
  const bool replaces = swaps || std::ranges::count(s.modifiers, "exch") != 0;
  if (replaces) emit_poll(e);

  const Handler handler = is_float(type) ? take_float_operation(s) : take_integer_operation(s);
  emit_locate(e, s, s.argument(address), length * bytes_of(type), Access::kAtomic);
  if (!replaces && (is_float(type) || bytes_of(type) == 8)) e.emit(count_swap_loop, {});
  for (size_t i = 0; i < length; ++i) {
    const Value old = address == 1 ? s.argument(0).values[i] : Value::sink();
    e.emit(handler, {result(old, type), input(values[i], type),
                     input(swaps ? s[address + 2] : Value(0), type)})
        .immediate = static_cast<int64_t>(i * bytes_of(type));
  }
}

}  // namespace

OpcodeTable atomic_opcodes() { return {{"atom", atomic}, {"red", atomic}}; }

}  // namespace surefoot::simulator
