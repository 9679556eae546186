// The pieces of PTX's grammar that modules and function bodies share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "isa/types.h"
#include "ptx/lexer.h"

namespace surefoot::simulator {

// `.shared .align 16 .b8 tile[4096]`, `.reg .b32 %r<12>` and the like.
struct Declaration {
  std::string_view space;  // with its dot
  Type type = Type::kU8;
  size_t alignment = 1;
  std::string_view name;
  size_t bytes = 0;        // zero for an array of unstated length
  bool is_family = false;  // `%r<12>` declares %r0 to %r11
};

bool is_state_space(std::string_view token);

// Reads from the state space to the end of the first name.
Declaration parse_declaration(Lexer& lexer);

// Reads a further name of the same type, as in `.reg .f16 low, high`.
void parse_declarator(Lexer& lexer, Declaration& declaration);

// Reads a number's bits, if a number is next. A floating-point one is converted to `type`.
std::optional<uint64_t> parse_literal(Lexer& lexer, Type type);

}  // namespace surefoot::simulator
