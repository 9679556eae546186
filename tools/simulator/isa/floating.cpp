// Floating-point arithmetic. Approximate instructions are computed as exactly as the host can.
#include <cfenv>
#include <cmath>
#include <limits>

#include "isa/instruction_set.h"

namespace surefoot::simulator {
namespace {

void set_rounding_mode(Warp&, const Instruction& instruction, LaneMask) {
  std::fesetround(static_cast<int>(instruction.immediate));
}

// Wraps the instructions that `emit_operation` emits in those that implement the modifiers.
void with_modifiers(Emitter& e, Statement& s, void (*emit_operation)(Emitter&, Statement&)) {
  const Type type = s.type();
  const Rounding rounding = take_rounding(s);
  const bool flushes = s.take("ftz");
  s.ignore({"approx", "full"});
  for (size_t i = 1; flushes && i < s.arguments.size(); ++i) {
    const Value flushed = e.temporary(type);
    emit_flush_subnormal(e, flushed, s[i], type);
    s.arguments[i].values = {flushed};
  }
  if (rounding != Rounding::kNearest) emit_rounding_mode(e, rounding);
  emit_operation(e, s);
  if (rounding != Rounding::kNearest) emit_rounding_mode(e, Rounding::kNearest);
  if (flushes) emit_flush_subnormal(e, s[0], s[0], type);
  emit_clamp(e, s, s[0], type);
}

template <class Operation>
void unary(Emitter& emitter, Statement& statement) {
  with_modifiers(emitter, statement, [](Emitter& e, Statement& s) {
    with_float(s.type(),
               [&]<class T>(T) { e.compute(s, [](T a) { return apply_float(Operation{}, a); }); });
  });
}

// For operations that half-width types lack.
template <class Operation>
void full_width_unary(Emitter& emitter, Statement& statement) {
  with_modifiers(emitter, statement, [](Emitter& e, Statement& s) {
    with_type<float, double>(
        s.type(), [&]<class T>(T) { e.compute(s, [](T a) -> T { return Operation{}(a); }); });
  });
}

template <class Operation>
void binary(Emitter& emitter, Statement& statement) {
  with_modifiers(emitter, statement, [](Emitter& e, Statement& s) {
    with_float(s.type(), [&]<class T>(T) {
      e.compute(s, [](T a, T b) { return apply_float(Operation{}, a, b); });
    });
  });
}

// a * b + c for half-width operands, rounded so that narrowing it does not round twice.
struct FusedToOdd {
  float operator()(double a, double b, double c) const {
    const double product = a * b;  // exact
    const double sum = product + c;
    const double c_part = sum - product;
    const double lost = (product - (sum - c_part)) + (c - c_part);
    const auto nearest = static_cast<float>(sum);
    return round_to_odd(nearest, (sum - nearest) + lost);
  }
};

void fused_multiply_add(Emitter& emitter, Statement& statement) {
  with_modifiers(emitter, statement, [](Emitter& e, Statement& s) {
    with_float(s.type(), [&]<class T>(T) {
      e.compute(s, [](T a, T b, T c) {
        if constexpr (std::is_floating_point_v<T>) {
          return std::fma(a, b, c);
        } else {
          return apply_float(FusedToOdd{}, a, b, c);
        }
      });
    });
  });
}

// Ignores a NaN unless `kKeepsNan`, and takes -0 to be less than +0.
template <bool kMaximum, bool kKeepsNan>
struct Extremum {
  template <class T>
  T operator()(T a, T b) const {
    const T tie = from_cell<T>(kMaximum ? to_cell(a) & to_cell(b) : to_cell(a) | to_cell(b));
    const T unequal = (a < b) == kMaximum ? b : a;
    const T ordered = a == b ? tie : unequal;
    if (std::isnan(a)) return kKeepsNan ? a : b;
    if (std::isnan(b)) return kKeepsNan ? b : a;
    return ordered;
  }
};

template <bool kMaximum>
void float_extremum(Emitter& e, Statement& s) {
  if (s.take("NaN")) {
    binary<Extremum<kMaximum, true>>(e, s);
  } else {
    binary<Extremum<kMaximum, false>>(e, s);
  }
}

void copy_sign(Emitter& e, Statement& s) {
  with_type<float, double>(s.type(), [&]<class T>(T) {
    e.compute(s, [](T sign, T magnitude) { return std::copysign(magnitude, sign); });
  });
}

void test_property(Emitter& e, Statement& s) {
  enum : uint32_t { kNormalOrZero = 1, kSubnormal = 2, kInfinite = 4, kNan = 8 };
  constexpr std::array<uint32_t, 6> kAccepted{
      kNormalOrZero | kSubnormal, kInfinite, ~uint32_t{kNan}, kNan, kNormalOrZero, kSubnormal};
  const int property =
      s.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  if (property < 0) throw Unsupported();
  with_type<float, double>(s.type(), [&]<class T>(T) {
    const auto test = [](T a, uint32_t accepted) {
      if (!std::isfinite(a)) return (accepted & (std::isnan(a) ? kNan : kInfinite)) != 0;
      return (accepted & (a == 0 || std::isnormal(a) ? kNormalOrZero : kSubnormal)) != 0;
    };
    e.compute(test, s[0], s[1], kAccepted[property]);
  });
}

using Absolute = decltype([](auto a) { return std::fabs(a); });
using Cosine = decltype([](auto a) { return std::cos(a); });
using Exp2 = decltype([](auto a) { return std::exp2(a); });
using Log2 = decltype([](auto a) { return std::log2(a); });
using Reciprocal = decltype([](auto a) { return 1 / a; });
using ReciprocalRoot = decltype([](double a) { return 1 / std::sqrt(a); });
using Root = decltype([](auto a) { return std::sqrt(a); });
using Sine = decltype([](auto a) { return std::sin(a); });
using Tanh = decltype([](auto a) { return std::tanh(a); });

}  // namespace

Rounding take_rounding(Statement& statement) {
  return static_cast<Rounding>(std::max(0, statement.take_one_of({"rn", "rz", "rm", "rp"})));
}

void emit_rounding_mode(Emitter& emitter, Rounding rounding) {
  constexpr std::array kHostModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  emitter.emit(set_rounding_mode, {}).immediate = kHostModes[static_cast<int>(rounding)];
}

void emit_flush_subnormal(Emitter& emitter, Value target, Value source, Type type) {
  with_float(type, [&]<class T>(T) {
    const auto flush = [](T value) {
      return apply_float(
          []<class F>(F a) {
            constexpr bool kIsHalf = type_of<T>() == Type::kF16 || type_of<T>() == Type::kF16x2;
            const F least_normal = kIsHalf ? F{0x1p-14} : std::numeric_limits<F>::min();
            return std::fabs(a) < least_normal ? std::copysign(F{0}, a) : a;
          },
          value);
    };
    emitter.compute(flush, target, source);
  });
}

void emit_clamp(Emitter& emitter, Statement& statement, Value value, Type type) {
  const int clamp = statement.take_one_of({"relu", "sat"});
  if (clamp < 0) return;
  with_float(type, [&]<class T>(T) {
    const auto limit = [](T unclamped, bool saturates) {
      return apply_float(
          [saturates]<class F>(F a) {
            if (saturates) return a > 0 ? std::min(a, F{1}) : F{0};  // NaN becomes zero
            return a <= 0 ? F{0} : a;
          },
          unclamped);
    };
    emitter.compute(limit, value, value, clamp);
  });
}

OpcodeTable floating_opcodes() {
  return {{"abs", unary<Absolute>},
          {"add", binary<std::plus<>>},
          {"copysign", copy_sign},
          {"cos", full_width_unary<Cosine>},
          {"div", binary<std::divides<>>},
          {"ex2", unary<Exp2>},
          {"fma", fused_multiply_add},
          {"lg2", full_width_unary<Log2>},
          {"mad", fused_multiply_add},
          {"max", float_extremum<true>},
          {"min", float_extremum<false>},
          {"mul", binary<std::multiplies<>>},
          {"neg", unary<std::negate<>>},
          {"rcp", full_width_unary<Reciprocal>},
          {"rsqrt", full_width_unary<ReciprocalRoot>},
          {"sin", full_width_unary<Sine>},
          {"sqrt", full_width_unary<Root>},
          {"sub", binary<std::minus<>>},
          {"tanh", unary<Tanh>},
          {"testp", test_property}};
}

}  // namespace surefoot::simulator
