// How the names and switches that users type are read.
#pragma once

#include <cctype>
#include <string>
#include <string_view>

namespace surefoot::backend {

// " Index Add", "index_add_" and "IndexAdd" all give "indexadd".
inline std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char each : name) {
    if (std::isspace(each) == 0 && each != '_' && each != '-') {
      letters += static_cast<char>(std::tolower(each));
    }
  }
  return letters;
}

// Of an environment variable's value, which is null if it is not set.
inline bool is_switched_off(const char* value) {
  const std::string word = letters_of(value != nullptr ? value : "");
  return word == "0" || word == "off" || word == "false" || word == "no";
}

}  // namespace surefoot::backend
