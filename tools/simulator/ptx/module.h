// The PTX of one translation unit, indexed by name.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "machine/address_space.h"
#include "ptx/lexer.h"
#include "ptx/syntax.h"

namespace surefoot::simulator {

// Stock modules run to 30 MB, so the constructor only notes where each body and initializer is.
class Module {
 public:
  struct Function {
    std::vector<Declaration> results;
    std::vector<Declaration> parameters;
    std::optional<uint32_t> max_threads;
    Lexer body;
  };

  struct Variable {
    Declaration declaration;
    std::optional<Lexer> initializer;
    std::map<int, uint64_t> address_by_device;
  };

  Module(std::string text, AddressSpace& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  int architecture() const { return architecture_; }

  // Each returns null if the module does not define the name.
  const Function* find_function(std::string_view name) const;
  Variable* find_variable(std::string_view name);

  // Where a `.global` or `.const` variable is on `device`. The first call allocates and fills it.
  uint64_t address_of(Variable& variable, int device);

 private:
  void index_function(Lexer& lexer);
  void index_variable(Lexer& lexer);
  uint64_t parse_initial_value(Lexer& lexer, Type type, int device);

  const std::string text_;
  AddressSpace& memory_;
  int architecture_ = 0;
  std::unordered_map<std::string_view, Function> functions_;
  std::unordered_map<std::string_view, Variable> variables_;
};

}  // namespace surefoot::simulator
