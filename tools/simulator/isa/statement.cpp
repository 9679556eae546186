#include "isa/statement.h"

#include <algorithm>
#include <array>

namespace surefoot::simulator {
namespace {

struct NamedType {
  std::string_view name;
  Type type;
  int bytes;
};

// Starts in the order of the enumerators.
constexpr auto kTypes = std::to_array<NamedType>({
    {"pred", Type::kPredicate, 1}, {"u8", Type::kU8, 1},     {"u16", Type::kU16, 2},
    {"u32", Type::kU32, 4},        {"u64", Type::kU64, 8},   {"s8", Type::kS8, 1},
    {"s16", Type::kS16, 2},        {"s32", Type::kS32, 4},   {"s64", Type::kS64, 8},
    {"f16", Type::kF16, 2},        {"bf16", Type::kBF16, 2}, {"f16x2", Type::kF16x2, 4},
    {"bf16x2", Type::kBF16x2, 4},  {"f32", Type::kF32, 4},   {"f64", Type::kF64, 8},
    {"b8", Type::kU8, 1},          {"b16", Type::kU16, 2},   {"b32", Type::kU32, 4},
    {"b64", Type::kU64, 8},
});

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, &NamedType::name);
  return found != kTypes.end() ? std::optional(found->type) : std::nullopt;
}

int bytes_of(Type type) { return kTypes[static_cast<size_t>(type)].bytes; }

Statement::Statement(std::string_view mnemonic) : opcode(mnemonic.substr(0, mnemonic.find('.'))) {
  for (size_t dot = opcode.size(); dot < mnemonic.size();) {
    const std::string_view word = mnemonic.substr(dot + 1, mnemonic.find('.', dot + 1) - dot - 1);
    if (const std::optional<Type> type = parse_type(word)) {
      types.push_back(*type);
    } else {
      modifiers.push_back(word);
    }
    dot += 1 + word.size();
  }
}

bool Statement::take(std::string_view modifier) { return std::erase(modifiers, modifier) != 0; }

int Statement::take_one_of(std::initializer_list<std::string_view> choices) {
  int position = 0;
  for (const std::string_view choice : choices) {
    if (take(choice)) return position;
    ++position;
  }
  return -1;
}

void Statement::ignore(std::initializer_list<std::string_view> harmless) {
  for (const std::string_view modifier : harmless) take(modifier);
}

Type Statement::type(size_t position) const {
  if (position >= types.size()) throw Unsupported();
  return types[position];
}

const Argument& Statement::argument(size_t position) const {
  if (position >= arguments.size()) throw Unsupported();
  return arguments[position];
}

Value Statement::operator[](size_t position) const {
  if (argument(position).values.size() != 1) throw Unsupported();
  return arguments[position].values[0];
}

}  // namespace surefoot::simulator
