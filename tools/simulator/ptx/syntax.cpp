#include "ptx/syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace surefoot::simulator {

bool is_state_space(std::string_view token) {
  return token == ".reg" || token == ".param" || token == ".local" || token == ".shared" ||
         token == ".global" || token == ".const";
}

Declaration parse_declaration(Lexer& lexer) {
  Declaration declaration{.space = lexer.next()};
  bool describes_pointee = false;
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.next().substr(1);
    if (word == "ptr") {
      describes_pointee = true;
    } else if (word == "align") {
      const int64_t alignment = lexer.next_integer();
      if (!describes_pointee) declaration.alignment = alignment;
    } else if (const std::optional<Type> type = parse_type(word)) {
      declaration.type = *type;
    } else if (word == "attribute") {
      while (lexer.next() != ")") continue;
    } else if (!describes_pointee) {
      // No instruction on `.b128` or a vector register is known, so one that runs fails by name.
      declaration.type = Type::kU64;
    }
  }
  declaration.alignment = std::max<size_t>(declaration.alignment, bytes_of(declaration.type));
  parse_declarator(lexer, declaration);
  return declaration;
}

void parse_declarator(Lexer& lexer, Declaration& declaration) {
  declaration.name = lexer.next();
  declaration.bytes = bytes_of(declaration.type);
  declaration.is_family = lexer.accept("<");
  if (declaration.is_family) {
    lexer.next_integer();
    lexer.expect(">");
  }
  while (lexer.accept("[")) {
    declaration.bytes *= lexer.peek() == "]" ? 0 : lexer.next_integer();
    lexer.expect("]");
  }
}

std::optional<uint64_t> parse_literal(Lexer& lexer, Type type) {
  Lexer ahead = lexer;
  const bool negative = ahead.accept("-");
  const std::string_view word = ahead.peek();
  if (word.empty() || word[0] < '0' || word[0] > '9') return std::nullopt;

  const bool hex_float = word.starts_with("0f") || word.starts_with("0F");
  const bool hex_double = word.starts_with("0d") || word.starts_with("0D");
  const bool decimal = word.find('.') != std::string_view::npos;
  if (!hex_float && !hex_double && !decimal) return lexer.next_integer();
  ahead.next();
  lexer = ahead;

  uint64_t bits = 0;
  if (decimal) {
    double value = 0;
    std::from_chars(word.data(), word.data() + word.size(), value);
    bits = std::bit_cast<uint64_t>(value);
  } else {
    std::from_chars(word.data() + 2, word.data() + word.size(), bits, 16);
  }
  if (negative) bits ^= uint64_t{1} << (hex_float ? 31 : 63);
  if (hex_float && type == Type::kF64) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(bits))});
  }
  if (!hex_float && bytes_of(type) < 8) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  }
  return bits;
}

}  // namespace surefoot::simulator
