#include "ptx/lexer.h"

#include <cstdlib>
#include <cstring>

#include "machine/error.h"

namespace surefoot::simulator {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_part(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$' ||
         c == '%';
}

// Returns `at` itself if no comment starts there.
const char* skip_comment(const char* at) {
  if (at[0] != '/') return at;
  if (at[1] == '/') return at + std::strcspn(at, "\n");
  if (at[1] != '*') return at;
  const char* close = std::strstr(at + 2, "*/");
  return close != nullptr ? close + 2 : at + std::strlen(at);
}

const char* skip_string(const char* at) {
  at += 1 + std::strcspn(at + 1, "\"");
  return *at == '"' ? at + 1 : at;
}

const char* skip_word(const char* start) {
  const char* at = start;
  while (is_name_part(*at) || *at == '.' || (at[0] == ':' && at[1] == ':'))
    at += *at == ':' ? 2 : 1;
  const bool decimal = is_digit(*start) && std::memchr(start, '.', at - start) != nullptr;
  const bool signed_exponent = (at[-1] == 'e' || at[-1] == 'E') && (*at == '-' || *at == '+');
  return decimal && signed_exponent ? skip_word(at + 1) : at;
}

}  // namespace

void Lexer::advance() {
  for (const char* before = nullptr; before != rest_;) {
    before = rest_;
    while (*rest_ != '\0' && *rest_ <= ' ') ++rest_;
    rest_ = skip_comment(rest_);
  }
  const char* start = rest_;
  if (*start == '.') {
    for (++rest_; is_name_part(*rest_);) ++rest_;
  } else if (is_name_part(*start)) {
    rest_ = skip_word(start);
  } else if (*start == '"') {
    rest_ = skip_string(start);
  } else if (*start != '\0') {
    ++rest_;
  }
  token_ = {start, rest_};
}

std::string_view Lexer::next() {
  if (token_.empty()) fail("more text");
  const std::string_view token = token_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail(token);
}

int64_t Lexer::next_integer() {
  const bool negative = accept("-");
  if (token_.empty() || !is_digit(token_[0])) fail("an integer");
  const char* digits = next().data();
  const bool binary = digits[0] == '0' && digits[1] == 'b';
  const uint64_t value = std::strtoull(binary ? digits + 2 : digits, nullptr, binary ? 2 : 0);
  return static_cast<int64_t>(negative ? 0 - value : value);
}

void Lexer::skip_line() {
  rest_ += std::strcspn(rest_, "\n");
  advance();
}

void Lexer::skip_braces() {
  if (token_ != "{") fail("{");
  for (int depth = 1; depth > 0;) {
    rest_ += std::strcspn(rest_, "{}/\"");
    if (*rest_ == '\0') fail("}");
    if (*rest_ == '"') {
      rest_ = skip_string(rest_);
    } else if (const char* after = skip_comment(rest_); after != rest_) {
      rest_ = after;
    } else {
      depth += static_cast<int>(*rest_ == '{') - static_cast<int>(*rest_ == '}');
      ++rest_;
    }
  }
  advance();
}

void Lexer::fail(std::string_view expected) const {
  const std::string_view line(position(), std::strcspn(position(), "\n"));
  throw Error(cudaErrorInvalidPtx,
              concat("expected ", expected, " in PTX at `", line.substr(0, 80), "`"));
}

}  // namespace surefoot::simulator
