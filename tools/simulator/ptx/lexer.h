#pragma once

#include <cstdint>
#include <string_view>

namespace surefoot::simulator {

// Splits PTX into words (`ld.global.f32`, `%r1`, `0f3F800000`), directives (`.reg`), strings and
// single punctuation marks. A copy of a lexer is a bookmark. Throws an Error on bad syntax.
class Lexer {
 public:
  // `text` ends with a null character, and outlives the lexer and its tokens.
  explicit Lexer(const char* text) : rest_(text) { advance(); }

  // Empty at the end of the text.
  std::string_view peek() const { return token_; }
  const char* position() const { return rest_ - token_.size(); }
  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  int64_t next_integer();

  void skip_line();
  // Skips from the current `{` to past its partner, much faster than token by token.
  void skip_braces();

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  void advance();

  const char* rest_;
  std::string_view token_;
};

}  // namespace surefoot::simulator
