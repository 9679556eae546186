#include "isa/instruction_set.h"

#include <algorithm>

#include "machine/grid.h"
#include "machine/meter.h"

namespace surefoot::simulator {
namespace {

constexpr int kIntegerDivisionWeight = 21;  // the hardware has no divider
constexpr int kDoubleDivisionWeight = 8;    // a guess at the steps of Newton's method

struct Tables {
  Tables() {
    for (const auto family :
         {atomic_opcodes, bit_opcodes, collective_opcodes, compare_opcodes, convert_opcodes,
          integer_opcodes, load_store_opcodes, matrix_opcodes, move_opcodes, system_opcodes}) {
      general.merge(family());
    }
  }

  OpcodeTable floating = floating_opcodes();
  OpcodeTable general;
};

bool has_float_type(const Statement& statement) {
  return !statement.types.empty() && is_float(statement.types[0]);
}

// How many instructions the statement sends to the units for double precision.
int double_weight_of(const Statement& statement) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> opcodes) {
    return std::ranges::count(opcodes, statement.opcode) != 0;
  };
  if (std::ranges::count(statement.types, Type::kF64) == 0) return 0;
  if (is_one_of({"div", "rcp", "sqrt", "rsqrt"})) return kDoubleDivisionWeight;
  return is_one_of({"add", "sub", "mul", "fma", "mad", "min", "max", "set", "setp", "cvt"}) ? 1 : 0;
}

void count_doubles(Warp& warp, const Instruction& instruction, LaneMask) {
  if (warp.grid.meter != nullptr) warp.grid.meter->add_double_instructions(instruction.immediate);
}

}  // namespace

void decode_instruction(Emitter& emitter, Statement& statement) {
  static const auto* tables = new Tables;  // outlives static destructors, which may launch kernels
  if (emit_on_pairs(emitter, statement)) return;
  if (const int weight = double_weight_of(statement)) {
    emitter.emit(count_doubles, {}).immediate = weight;
  }
  const bool floating = has_float_type(statement) && tables->floating.contains(statement.opcode);
  const OpcodeTable& table = floating ? tables->floating : tables->general;
  const auto entry = table.find(statement.opcode);
  if (entry == table.end()) throw Unsupported();
  entry->second(emitter, statement);
  if (!statement.modifiers.empty()) throw Unsupported();
}

int weight_of(const Statement& statement) {
  const std::string_view opcode = statement.opcode;
  const auto is_param = [](std::string_view modifier) { return modifier.starts_with("param"); };
  if (opcode == "mov" || opcode == "cvta") return 0;
  if (opcode == "ld" && std::ranges::any_of(statement.modifiers, is_param)) return 0;
  const bool divides = opcode == "div" || opcode == "rem";
  return divides && !has_float_type(statement) ? kIntegerDivisionWeight : 1;
}

}  // namespace surefoot::simulator
