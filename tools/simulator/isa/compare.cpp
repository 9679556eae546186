// Comparisons and selection.
#include <array>
#include <utility>

#include "isa/instruction_set.h"

namespace surefoot::simulator {
namespace {

// A comparison is the set of outcomes for which it holds, so one handler serves each type.
enum Outcome : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

uint32_t take_comparison(Statement& s) {
  constexpr auto kComparisons = std::to_array<std::pair<std::string_view, uint32_t>>({
      {"eq", kEqual},
      {"ne", kLess | kGreater},
      {"lt", kLess},
      {"le", kLess | kEqual},
      {"gt", kGreater},
      {"ge", kGreater | kEqual},
      {"lo", kLess},
      {"ls", kLess | kEqual},
      {"hi", kGreater},
      {"hs", kGreater | kEqual},
      {"equ", kUnordered | kEqual},
      {"neu", kUnordered | kLess | kGreater},
      {"ltu", kUnordered | kLess},
      {"leu", kUnordered | kLess | kEqual},
      {"gtu", kUnordered | kGreater},
      {"geu", kUnordered | kGreater | kEqual},
      {"num", kLess | kEqual | kGreater},
      {"nan", kUnordered},
  });
  for (const auto& [name, outcomes] : kComparisons) {
    if (s.take(name)) return outcomes;
  }
  throw Unsupported();
}

template <class T>
bool holds(T a, T b, uint32_t outcomes) {
  if constexpr (HalfWidth<T>) {
    return holds(a.value(), b.value(), outcomes);
  } else {
    uint32_t outcome = std::is_integral_v<T> ? kGreater : kUnordered;
    if constexpr (!std::is_integral_v<T>) outcome = a > b ? kGreater : outcome;
    outcome = a < b ? kLess : outcome;
    outcome = a == b ? kEqual : outcome;
    return (outcome & outcomes) != 0;
  }
}

bool is_pair(Type type) { return type == Type::kF16x2 || type == Type::kBF16x2; }

// Compares arguments 1 and 2 into one or two predicates. The second is the upper half of a pair, or
// else the complement of the first. Either may then be combined with argument 3.
void emit_comparison(Emitter& e, Statement& s, Type type, std::span<const Value> targets) {
  const uint32_t outcomes = take_comparison(s);
  const int combination = s.take_one_of({"and", "or", "xor"});
  std::array operands{s[1], s[2]};
  if (s.take("ftz")) {
    for (Value& operand : operands) {
      const Value original = std::exchange(operand, e.temporary(type));
      emit_flush_subnormal(e, operand, original, type);
    }
  }

  // A target may be the guard or argument 3, so a compound statement works in temporaries.
  const bool compound = combination >= 0 || targets.size() > 1;
  std::vector<Value> answers;
  for (size_t i = 0; i < targets.size(); ++i) {
    const Value answer =
        answers.emplace_back(compound ? e.temporary(Type::kPredicate) : targets[i]);
    if (is_pair(type)) {
      with_type<Pair<Half>, Pair<BFloat16>>(type, [&]<class T>(T) {
        const auto compare = [](T a, T b, uint32_t accepted, bool upper) {
          return upper ? holds(a.high(), b.high(), accepted) : holds(a.low(), b.low(), accepted);
        };
        e.compute(compare, answer, operands[0], operands[1], outcomes, i);
      });
    } else {
      with_type<uint16_t, uint32_t, uint64_t, int16_t, int32_t, int64_t, Half, BFloat16, float,
                double>(type, [&]<class T>(T) {
        e.compute([](T a, T b, uint32_t accepted) { return holds(a, b, accepted); }, answer,
                  operands[0], operands[1], i == 0 ? outcomes : ~outcomes);
      });
    }
    if (combination < 0) continue;
    const auto combine = [](bool a, bool b, uint32_t how) {
      if (how == 0) return a && b;
      return how == 1 ? a || b : a != b;
    };
    e.compute(combine, answer, answer, s[3], combination);
  }
  for (size_t i = 0; compound && i < targets.size(); ++i) {
    e.copy(targets[i], answers[i], Type::kPredicate);
  }
}

void set_predicate(Emitter& e, Statement& s) {
  emit_comparison(e, s, s.type(), s.argument(0).values);
}

// What `set` writes for true: 1.0 or all ones.
uint32_t truth_in(Type type) {
  if (type == Type::kF32) return std::bit_cast<uint32_t>(1.0F);
  if (type == Type::kF16 || type == Type::kF16x2) return Half::from(1).bits;
  if (type == Type::kBF16 || type == Type::kBF16x2) return BFloat16::from(1).bits;
  return ~0U;
}

void set_value(Emitter& e, Statement& s) {
  const bool paired = is_pair(s.type(1));
  const std::array answers{e.temporary(Type::kPredicate), e.temporary(Type::kPredicate)};
  emit_comparison(e, s, s.type(1), std::span(answers).first(paired ? 2 : 1));
  const auto encode = [](bool low, bool high, uint32_t truth) {
    return (low ? truth & 0xFFFF : 0) | (high ? truth & 0xFFFF0000 : 0);
  };
  const uint32_t truth = truth_in(s.type(0));
  e.compute(encode, s[0], answers[0], answers[paired ? 1 : 0],
            paired ? truth | truth << 16 : truth);
}

void select(Emitter& e, Statement& s) {
  with_cell(s.type(),
            [&]<class T>(T) { e.compute(s, [](T a, T b, bool first) { return first ? a : b; }); });
}

void select_by_sign(Emitter& e, Statement& s) {
  with_cell(s.type(0), [&]<class T>(T) {
    with_type<int32_t, float>(s.type(1), [&]<class Sign>(Sign) {
      e.compute(s, [](T a, T b, Sign sign) { return sign >= 0 ? a : b; });
    });
  });
}

}  // namespace

OpcodeTable compare_opcodes() {
  return {{"selp", select}, {"set", set_value}, {"setp", set_predicate}, {"slct", select_by_sign}};
}

}  // namespace surefoot::simulator
