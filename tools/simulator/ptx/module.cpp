#include "ptx/module.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

namespace surefoot::simulator {
namespace {

std::vector<Declaration> parse_parameter_list(Lexer& lexer) {
  std::vector<Declaration> parameters;
  if (!lexer.accept("(")) return parameters;
  while (!lexer.accept(")")) {
    parameters.push_back(parse_declaration(lexer));
    lexer.accept(",");
  }
  return parameters;
}

}  // namespace

Module::Module(std::string text, AddressSpace& memory) : text_(std::move(text)), memory_(memory) {
  for (Lexer lexer(text_.c_str()); !lexer.peek().empty();) {
    if (lexer.accept(".target")) {
      const std::string_view target = lexer.next();  // sm_90
      std::from_chars(target.data() + std::strlen("sm_"), target.data() + target.size(),
                      architecture_);
    } else if (lexer.accept(".entry") || lexer.accept(".func")) {
      index_function(lexer);
    } else if (is_state_space(lexer.peek())) {
      index_variable(lexer);
    } else if (lexer.peek() == "{") {
      lexer.skip_braces();  // a section of debugging information
    } else {
      lexer.next();
    }
  }
}

void Module::index_function(Lexer& lexer) {
  std::vector<Declaration> results = parse_parameter_list(lexer);
  const std::string_view name = lexer.next();
  std::vector<Declaration> parameters = parse_parameter_list(lexer);
  std::optional<uint32_t> max_threads;
  while (lexer.peek() != "{") {
    const std::string_view token = lexer.next();
    if (token == ";") return;  // only a prototype
    if (token == ".pragma") {
      while (lexer.next() != ";") continue;
    } else if (token == ".maxntid" || token == ".reqntid") {
      int64_t threads = lexer.next_integer();
      while (lexer.accept(",")) threads *= lexer.next_integer();
      max_threads = threads;
    }
  }
  functions_.emplace(name, Function{std::move(results), std::move(parameters), max_threads, lexer});
  lexer.skip_braces();
}

void Module::index_variable(Lexer& lexer) {
  Variable variable{parse_declaration(lexer), std::nullopt, {}};
  if (lexer.accept("=")) {
    variable.initializer = lexer;
    if (lexer.peek() == "{") lexer.skip_braces();
  }
  while (lexer.next() != ";") continue;
  variables_.emplace(variable.declaration.name, variable);
}

const Module::Function* Module::find_function(std::string_view name) const {
  const auto found = functions_.find(name);
  return found != functions_.end() ? &found->second : nullptr;
}

Module::Variable* Module::find_variable(std::string_view name) {
  const auto found = variables_.find(name);
  return found != variables_.end() ? &found->second : nullptr;
}

uint64_t Module::address_of(Variable& variable, int device) {
  uint64_t& address = variable.address_by_device[device];
  if (address != 0) return address;

  const Declaration& declaration = variable.declaration;
  const Allocation& allocation =
      memory_.allocate_device(std::max<size_t>(declaration.bytes, 1), device);
  address = allocation.address;
  std::memset(allocation.storage.get(), 0, allocation.bytes);
  if (!variable.initializer) return address;

  const size_t element_bytes = bytes_of(declaration.type);
  Lexer lexer = *variable.initializer;
  for (size_t filled = 0; lexer.peek() != ";" && filled < declaration.bytes;) {
    if (lexer.accept("{") || lexer.accept("}") || lexer.accept(",")) continue;
    const uint64_t value = parse_initial_value(lexer, declaration.type, device);
    std::memcpy(allocation.at(address + filled), &value, element_bytes);
    filled += element_bytes;
  }
  return address;
}

// A number, `name+4`, `generic(name)+4`, or one byte of such an address, as in `0xFF00(name)`.
uint64_t Module::parse_initial_value(Lexer& lexer, Type type, int device) {
  if (const std::optional<uint64_t> literal = parse_literal(lexer, type)) {
    if (!lexer.accept("(")) return *literal;
    const uint64_t whole = parse_initial_value(lexer, type, device);
    lexer.expect(")");
    return (whole & *literal) >> std::countr_zero(*literal);
  }
  const bool wrapped = lexer.accept("generic") && lexer.accept("(");
  Variable* target = find_variable(lexer.next());  // null for a function, which cannot be called so
  if (wrapped) lexer.expect(")");
  const int64_t offset = lexer.accept("+") ? lexer.next_integer() : 0;
  return target != nullptr ? address_of(*target, device) + offset : 0;
}

}  // namespace surefoot::simulator
