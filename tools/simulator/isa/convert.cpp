// `cvt`. Half-width types go by way of float.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "isa/instruction_set.h"

namespace surefoot::simulator {
namespace {

bool is_half_width(Type type) { return type == Type::kF16 || type == Type::kBF16; }

template <class T>
void emit_integer_clamp(Emitter& e, Value target, Value source, Value low, Value high) {
  e.compute([](T a, T least, T most) -> T { return std::min(std::max(a, least), most); }, target,
            source, low, high);
}

void integer_to_integer(Emitter& e, Statement& s) {
  const bool saturates = s.take("sat");
  with_integer_or_byte(s.type(1), [&]<class From>(From) {
    with_integer_or_byte(s.type(0), [&]<class To>(To) {
      Value source = s[1];
      if (saturates) {
        using Limits = std::numeric_limits<To>;
        using Own = std::numeric_limits<From>;
        const auto low = std::max<int64_t>(Limits::min(), Own::min());
        const auto high = std::min<uint64_t>(Limits::max(), Own::max());
        source = e.temporary(s.type(1));
        emit_integer_clamp<From>(e, source, s[1], low, high);
      }
      e.compute([](From a) { return static_cast<To>(+a); }, s[0], source);
    });
  });
}

template <class To, class From>
To saturating_cast(From a) {
  using Limits = std::numeric_limits<To>;
  constexpr bool kNanIsZero = sizeof(From) == 4 && sizeof(To) < 8;
  if (std::isnan(a)) return kNanIsZero ? 0 : static_cast<To>(uint64_t{1} << (8 * sizeof(To) - 1));
  if (a >= static_cast<From>(Limits::max())) return Limits::max();
  return a <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(a);
}

// Takes `.rni` and its kin, and returns the source rounded to a whole number.
Value emit_whole_number(Emitter& e, Statement& s, Value source, Type type) {
  const int mode = s.take_one_of({"rni", "rzi", "rmi", "rpi"});
  if (mode < 0) return source;
  const Value whole = e.temporary(type);
  with_type<float, double>(type, [&]<class T>(T) {
    if (mode == 0) e.compute([](T a) { return std::nearbyint(a); }, whole, source);
    if (mode == 1) e.compute([](T a) { return std::trunc(a); }, whole, source);
    if (mode == 2) e.compute([](T a) { return std::floor(a); }, whole, source);
    if (mode == 3) e.compute([](T a) { return std::ceil(a); }, whole, source);
  });
  return whole;
}

template <class Visitor>
void with_full_width(Type type, Visitor visit) {
  with_type<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t, int64_t, float,
            double>(type, visit);
}

template <class To>
To narrow(float value, Rounding rounding) {
  To nearest = To::from(value);
  const bool negative = std::signbit(value);
  const bool away = rounding == (negative ? Rounding::kDown : Rounding::kUp);
  if (away && std::fabs(nearest.value()) < std::fabs(value)) ++nearest.bits;
  if (!away && std::fabs(nearest.value()) > std::fabs(value)) --nearest.bits;
  return nearest;
}

void emit_to_half_width(Emitter& e, Value target, Type to, Value source, Type from,
                        Rounding rounding) {
  if (from != Type::kF32) {
    const Value original = std::exchange(source, e.temporary(Type::kF32));
    with_full_width(from, [&]<class From>(From) {
      const auto to_odd = [](From a) {
        const auto nearest = static_cast<float>(a);
        return round_to_odd(nearest, static_cast<long double>(a) - nearest);
      };
      e.compute(to_odd, source, original);
    });
  }
  with_type<Half, BFloat16>(to, [&]<class To>(To) {
    if (rounding == Rounding::kNearest) {
      e.compute([](float a) { return To::from(a); }, target, source);
    } else {
      e.compute([](float a, uint32_t mode) { return narrow<To>(a, static_cast<Rounding>(mode)); },
                target, source, static_cast<uint32_t>(rounding));
    }
  });
}

void floats_to_pair(Emitter& e, Statement& s) {
  const Type element = s.type(0) == Type::kF16x2 ? Type::kF16 : Type::kBF16;
  const Rounding rounding = take_rounding(s);
  const Value high = e.temporary(element);
  const Value low = e.temporary(element);
  emit_to_half_width(e, high, element, s[1], s.type(1), rounding);
  emit_to_half_width(e, low, element, s[2], s.type(1), rounding);
  e.compute([](uint16_t a, uint16_t b) { return uint32_t{a} << 16 | b; }, s[0], high, low);
  emit_clamp(e, s, s[0], s.type(0));
}

void convert_with_floats(Emitter& e, Statement& s) {
  const Type to = s.type(0);
  Type from = s.type(1);
  Value source = s[1];
  const bool flushes = s.take("ftz");
  if (flushes && from == Type::kF32) {
    source = e.temporary(from);
    emit_flush_subnormal(e, source, s[1], from);
  }
  if (is_half_width(from)) {
    const bool is_all = to == Type::kF32 && s.modifiers.empty();
    source = is_all ? s[0] : e.temporary(Type::kF32);
    with_type<Half, BFloat16>(std::exchange(from, Type::kF32), [&]<class From>(From) {
      e.compute([](From a) { return a.value(); }, source, s[1]);
    });
    if (is_all && !flushes) return;
  }
  source = emit_whole_number(e, s, source, from);

  if (!is_float(to)) {
    s.ignore({"sat"});  // it always does
    with_type<float, double>(from, [&]<class From>(From) {
      with_integer_or_byte(to, [&]<class To>(To) {
        e.compute([](From a) { return saturating_cast<To>(a); }, s[0], source);
      });
    });
    return;
  }
  const Rounding rounding = take_rounding(s);
  if (is_half_width(to)) {
    emit_to_half_width(e, s[0], to, source, from, rounding);
  } else {
    if (rounding != Rounding::kNearest) emit_rounding_mode(e, rounding);
    with_full_width(from, [&]<class From>(From) {
      with_type<float, double>(to, [&]<class To>(To) {
        e.compute([](From a) { return static_cast<To>(a); }, s[0], source);
      });
    });
    if (rounding != Rounding::kNearest) emit_rounding_mode(e, Rounding::kNearest);
  }
  if (flushes && to == Type::kF32) emit_flush_subnormal(e, s[0], s[0], to);
  emit_clamp(e, s, s[0], to);
}

void convert(Emitter& e, Statement& s) {
  if (s.type(0) == Type::kF16x2 || s.type(0) == Type::kBF16x2) {
    floats_to_pair(e, s);
  } else if (is_float(s.type(0)) || is_float(s.type(1))) {
    convert_with_floats(e, s);
  } else {
    integer_to_integer(e, s);
  }
}

}  // namespace

OpcodeTable convert_opcodes() { return {{"cvt", convert}}; }

}  // namespace surefoot::simulator
