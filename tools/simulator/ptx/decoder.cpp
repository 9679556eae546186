#include "ptx/decoder.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "isa/emitter.h"
#include "isa/instruction_set.h"
#include "machine/access.h"
#include "machine/error.h"

namespace surefoot::simulator {
namespace {

template <class T>
using ByName = std::unordered_map<std::string_view, T>;

// What the functions inlined into one kernel share.
struct Kernel {
  Module& module;
  int device;
  Program& program;
  Emitter emitter{program};
  std::unordered_map<const char*, Value> shared_variables{};  // by where the name is declared
  size_t dynamic_shared_alignment = 1;
  size_t stack_bytes = 0;
  std::vector<const Module::Function*> call_stack{};
};

// Takes space for `declaration` at the end of a segment, and returns its offset.
size_t append(size_t& segment_bytes, const Declaration& declaration) {
  const size_t offset = round_up(segment_bytes, declaration.alignment);
  segment_bytes = offset + declaration.bytes;
  return offset;
}

// Decodes one function body: it resolves names and control flow, and leaves the rest to isa/.
class BodyDecoder {
 public:
  BodyDecoder(Kernel& kernel, const Module::Function& function, ByName<Value> parameters)
      : kernel_(kernel), emitter_(kernel.emitter), function_(function), lexer_(function.body) {
    open_scope();
    scopes_.back().values = std::move(parameters);
  }

  void decode() {
    kernel_.call_stack.push_back(&function_);
    do {
      decode_item();
    } while (scopes_.size() > 1);
    kernel_.call_stack.pop_back();

    scopes_.back().labels[kReturnLabel] = code().size();
    bind_jumps();
    if (!scopes_.back().jumps.empty()) {
      throw Error(cudaErrorInvalidPtx, concat("no label ", scopes_.back().jumps[0].label));
    }
  }

 private:
  static constexpr std::string_view kReturnLabel = "<return>";

  struct Jump {
    size_t pc;
    std::string_view label;
  };

  // Inline assembly reuses the names of registers and labels in nested braces.
  struct Scope {
    ByName<Value> values;
    ByName<Type> register_families;
    ByName<size_t> labels;
    std::vector<Jump> jumps;  // whose labels are not known yet
    size_t outer_stack_bytes = 0;
  };

  std::vector<Instruction>& code() { return kernel_.program.code; }

  void open_scope() { scopes_.emplace_back().outer_stack_bytes = kernel_.stack_bytes; }

  void bind_jumps() {
    Scope& scope = scopes_.back();
    std::erase_if(scope.jumps, [&](const Jump& jump) {
      const auto label = scope.labels.find(jump.label);
      if (label == scope.labels.end()) return false;
      code()[jump.pc].immediate = static_cast<int64_t>(label->second);
      return true;
    });
  }

  void close_scope() {
    bind_jumps();
    const std::vector<Jump> unbound = std::move(scopes_.back().jumps);
    kernel_.stack_bytes = scopes_.back().outer_stack_bytes;
    scopes_.pop_back();
    scopes_.back().jumps.insert(scopes_.back().jumps.end(), unbound.begin(), unbound.end());
  }

  void decode_item() {
    const std::string_view token = lexer_.peek();
    if (lexer_.accept("{")) {
      open_scope();
    } else if (lexer_.accept("}")) {
      close_scope();
    } else if (is_state_space(token)) {
      declare();
    } else if (token == ".loc") {
      lexer_.skip_line();
    } else if (token.starts_with('.') || token == ";") {
      skip_statement();
    } else if (Lexer ahead = lexer_; ahead.next(), ahead.accept(":")) {
      lexer_ = ahead;
      define_label(token);
    } else {
      decode_statement();
    }
  }

  void skip_statement() {
    while (lexer_.next() != ";") continue;
  }

  void define_label(std::string_view name) {
    if (!lexer_.accept(".branchtargets")) {
      scopes_.back().labels[name] = code().size();
      return;
    }
    do {
      jump_tables_[name].push_back(lexer_.next());
    } while (lexer_.accept(","));
  }

  void declare() {
    Scope& scope = scopes_.back();
    for (Declaration item = parse_declaration(lexer_);; parse_declarator(lexer_, item)) {
      if (item.is_family) {
        scope.register_families[item.name] = item.type;
      } else if (item.space == ".reg") {
        scope.values[item.name] = emitter_.new_register(item.type);
      } else if (item.space == ".shared") {
        scope.values[item.name] = shared_address(item);
      } else {
        // The arguments of a call live in local memory too. All `.param` addresses are generic.
        const size_t offset = append(kernel_.stack_bytes, item);
        size_t& local_bytes = kernel_.program.local_bytes;
        local_bytes = std::max(local_bytes, round_up(kernel_.stack_bytes, 16));
        scope.values[item.name] = item.space == ".param" ? kLocalWindow + offset : offset;
      }
      if (!lexer_.accept(",")) break;
    }
    lexer_.expect(";");
  }

  Value shared_address(const Declaration& declaration) {
    if (declaration.bytes == 0) {
      kernel_.dynamic_shared_alignment =
          std::max(kernel_.dynamic_shared_alignment, declaration.alignment);
      return read_dynamic_shared_address(emitter_);
    }
    const auto [entry, is_new] = kernel_.shared_variables.try_emplace(declaration.name.data());
    if (is_new) entry->second = append(kernel_.program.static_shared_bytes, declaration);
    return entry->second;
  }

  Value resolve(std::string_view name) {
    const std::string_view family = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) {
        return found->second;
      }
      if (const auto found = scope->register_families.find(family);
          found != scope->register_families.end() && family != name) {
        return scope->values[name] = emitter_.new_register(found->second);
      }
    }
    if (name == "_") return Value::sink();
    if (Module::Variable* variable = kernel_.module.find_variable(name)) {
      if (variable->declaration.space == ".shared") return shared_address(variable->declaration);
      return kernel_.module.address_of(*variable, kernel_.device);
    }
    return read_special_register(emitter_, name);
  }

  Value parse_value(Type type) {
    if (lexer_.accept("!")) return negate_predicate(emitter_, resolve(lexer_.next()));
    if (const std::optional<uint64_t> literal = parse_literal(lexer_, type)) return *literal;
    return resolve(lexer_.next());
  }

  Argument parse_argument(Type type) {
    Argument argument;
    if (lexer_.accept("{")) {
      do {
        argument.values.push_back(parse_value(type));
      } while (lexer_.accept(","));
      lexer_.expect("}");
      return argument;
    }
    const bool is_address = lexer_.accept("[");
    argument.values.push_back(parse_value(type));
    if (lexer_.accept("+") || lexer_.peek() == "-") argument.offset = lexer_.next_integer();
    if (lexer_.accept("|")) argument.values.push_back(parse_value(type));
    if (is_address) {
      lexer_.expect("]");
    } else if (argument.offset != 0) {
      if (argument.values[0].kind != Value::Kind::kLiteral) throw Unsupported();
      argument.values[0].bits += std::exchange(argument.offset, 0);
    }
    return argument;
  }

  void decode_statement() {
    const Lexer start = lexer_;
    const size_t first_pc = code().size();
    Guard guard;
    if (lexer_.accept("@")) {
      guard.negated = lexer_.accept("!");
      guard.predicate = resolve(lexer_.next());
    }
    Statement statement(lexer_.next());
    emitter_.begin_statement(guard, weight_of(statement));
    if (statement.opcode == "call") {
      if (decode_call(guard)) return;
    } else if (try_decode(statement)) {
      return;
    }
    lexer_ = start;
    while (lexer_.peek() != ";") lexer_.next();
    code().resize(first_pc);
    emitter_.begin_statement(guard, 1);
    emit_unknown(emitter_, std::string(start.position(), lexer_.position()));
    lexer_.expect(";");
  }

  bool try_decode(Statement& statement) {
    try {
      if (statement.opcode == "bra") {
        jump_to(lexer_.next());
      } else if (statement.opcode == "brx") {
        decode_jump_table();
      } else if (statement.opcode == "ret" && kernel_.call_stack.size() > 1) {
        jump_to(kReturnLabel);
      } else {
        const Type type = statement.types.empty() ? Type::kU64 : statement.types.back();
        while (lexer_.peek() != ";") {
          statement.arguments.push_back(parse_argument(type));
          if (!lexer_.accept(",")) break;
        }
        decode_instruction(emitter_, statement);
      }
      lexer_.expect(";");
      return true;
    } catch (const Unsupported&) {
      return false;
    } catch (const Error& error) {
      if (error.code != cudaErrorInvalidPtx) throw;
      return false;
    }
  }

  void jump_to(std::string_view label) {
    scopes_.back().jumps.push_back({code().size(), label});
    emitter_.emit(nullptr, {}).flow = Flow::kBranch;
  }

  void decode_jump_table() {
    const Value index = resolve(lexer_.next());
    lexer_.expect(",");
    const Guard guard = emitter_.guard();
    const Value chosen = emitter_.temporary(Type::kPredicate);
    uint64_t position = 0;
    for (const std::string_view label : jump_tables_[lexer_.next()]) {
      emitter_.set_guard({});
      emitter_.compute(
          [](uint32_t a, uint32_t b, bool on, bool off) { return a == b && on != off; }, chosen,
          index, position++, guard.predicate, guard.negated ? 1 : 0);
      emitter_.set_guard({chosen});
      jump_to(label);
    }
  }

  std::vector<Value> parse_call_list() {
    std::vector<Value> values;
    if (!lexer_.accept("(")) return values;
    while (!lexer_.accept(")")) {
      values.push_back(resolve(lexer_.next()));
      lexer_.accept(",");
    }
    lexer_.accept(",");
    return values;
  }

  // Returns false for a call that is indirect or recursive, or to a function that is not known.
  bool decode_call(const Guard& guard) {
    const std::vector<Value> results = parse_call_list();
    const std::string_view name = lexer_.next();
    lexer_.accept(",");
    const std::vector<Value> arguments = parse_call_list();
    if (!lexer_.accept(";")) return false;

    const Module::Function* callee = kernel_.module.find_function(name);
    if (callee == nullptr) return emit_system_call(emitter_, name, arguments);
    if (std::ranges::count(kernel_.call_stack, callee) != 0) return false;

    ByName<Value> parameters;
    for (size_t i = 0; i < results.size(); ++i) parameters[callee->results.at(i).name] = results[i];
    for (size_t i = 0; i < arguments.size(); ++i) {
      parameters[callee->parameters.at(i).name] = arguments[i];
    }
    const size_t skip = code().size();
    emitter_.set_guard({guard.predicate, !guard.negated});
    emitter_.emit(nullptr, {}).flow = Flow::kBranch;
    BodyDecoder(kernel_, *callee, std::move(parameters)).decode();
    code()[skip].immediate = static_cast<int64_t>(code().size());
    return true;
  }

  Kernel& kernel_;
  Emitter& emitter_;
  const Module::Function& function_;
  Lexer lexer_;
  std::vector<Scope> scopes_;
  ByName<std::vector<std::string_view>> jump_tables_;
};

}  // namespace

std::string demangle(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return readable != nullptr && std::string_view(name).starts_with("_Z") ? readable.get() : name;
}

Program decode_kernel(Module& module, const char* name, int device) {
  const Module::Function* entry = module.find_function(name);
  if (entry == nullptr) throw Error(cudaErrorInvalidDeviceFunction, "the PTX lacks the kernel");

  Program program;
  program.name = demangle(name);
  program.architecture = module.architecture();
  program.max_threads = entry->max_threads.value_or(program.max_threads);
  ByName<Value> parameters;
  for (const Declaration& parameter : entry->parameters) {
    const size_t offset = append(program.parameter_bytes, parameter);
    program.parameters.push_back({offset, parameter.bytes});
    parameters[parameter.name] = kParameterWindow + offset;
  }
  program.parameter_bytes = round_up(program.parameter_bytes, 4);

  Kernel kernel{module, device, program};
  BodyDecoder(kernel, *entry, std::move(parameters)).decode();
  kernel.emitter.begin_statement({}, 0);
  kernel.emitter.emit(nullptr, {}).flow = Flow::kExit;
  program.static_shared_bytes =
      round_up(program.static_shared_bytes, kernel.dynamic_shared_alignment);
  return program;
}

}  // namespace surefoot::simulator
