// A PTX statement with its names resolved, as the instruction families receive it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "isa/types.h"
#include "machine/program.h"

namespace surefoot::simulator {

// A register or a literal. The name of a variable is the literal of its address.
struct Value {
  enum class Kind : uint8_t { kLiteral, kPredicate, kRow32, kRow64, kSink };

  Value(uint64_t literal = 0) : bits(literal) {}  // implicit, so that a number can be an operand
  Value(Kind kind, Operand operand) : kind(kind), operand(operand) {}

  // `_`, a result that nobody wants.
  static Value sink() { return {Kind::kSink, {}}; }

  Kind kind = Kind::kLiteral;
  Operand operand{};
  uint64_t bits = 0;
};

// `a`, `[a+offset]`, or the several values of `{a, b}` and `d|p`.
struct Argument {
  std::vector<Value> values;
  int64_t offset = 0;
};

// Every accessor throws Unsupported if the statement lacks what is asked for.
struct Statement {
  // Splits a mnemonic such as `ld.global.v2.f32`.
  explicit Statement(std::string_view mnemonic);

  // A family takes each modifier that it implements. One that is left makes the statement unknown.
  bool take(std::string_view modifier);
  // Takes the first of `choices` that is present, and returns its position or -1.
  int take_one_of(std::initializer_list<std::string_view> choices);
  void ignore(std::initializer_list<std::string_view> harmless);

  Type type(size_t position = 0) const;
  const Argument& argument(size_t position) const;
  // An argument that is a single value.
  Value operator[](size_t position) const;

  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Type> types;
  std::vector<Argument> arguments;
};

}  // namespace surefoot::simulator
