// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "isa/instruction_set.h"

namespace surefoot::simulator {
namespace {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

// Holds the whole product of two Ts.
template <class T>
using Product =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, Int128,
                                          std::conditional_t<sizeof(T) == 4, int64_t, int32_t>>,
                       std::conditional_t<sizeof(T) == 8, UInt128,
                                          std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>>;

int32_t saturate(int64_t value) {
  using Limits = std::numeric_limits<int32_t>;
  return static_cast<int32_t>(std::clamp<int64_t>(value, Limits::min(), Limits::max()));
}

// `addc`, `subc` and `madc` read the carry flag, and `.cc` sets it.
bool uses_carry(const Statement& s) {
  return s.opcode.ends_with('c') || std::ranges::count(s.modifiers, "cc") != 0;
}

template <bool kSubtract>
void emit_with_carry(Emitter& e, Statement& s, Value left, Value right) {
  const Value carry = s.opcode.ends_with('c') ? e.carry() : Value(0);
  const Value sum = e.temporary(s.type());
  with_cell(s.type(), [&]<class T>(T) {
    e.compute([](T a, T b, uint32_t c) -> T { return kSubtract ? a - b - c : a + b + c; }, sum,
              left, right, carry);
    if (!s.take("cc")) return;
    const auto carry_out = [](T a, T b, uint32_t c) {
      const Product<T> wide = a;
      return static_cast<uint32_t>((kSubtract ? wide - b - c : wide + b + c) >> 8 * sizeof(T) & 1);
    };
    e.compute(carry_out, e.carry(), left, right, carry);
  });
  e.copy(s[0], sum, s.type());
}

template <bool kSubtract>
void add(Emitter& e, Statement& s) {
  if (uses_carry(s)) {
    emit_with_carry<kSubtract>(e, s, s[1], s[2]);
  } else if (s.take("sat")) {
    e.compute(s, [](int32_t a, int32_t b) {
      return saturate(kSubtract ? int64_t{a} - b : int64_t{a} + b);
    });
  } else {
    with_cell(s.type(), [&]<class T>(T) {
      e.compute(s, [](T a, T b) -> T { return kSubtract ? a - b : a + b; });
    });
  }
}

void emit_product(Emitter& e, Statement& s, Value target) {
  if (s.take("lo")) {
    with_cell(s.type(), [&]<class T>(T) {
      e.compute([](T a, T b) -> T { return a * b; }, target, s[1], s[2]);
    });
  } else if (s.take("hi")) {
    with_integer(s.type(), [&]<class T>(T) {
      e.compute([](T a, T b) { return static_cast<T>(Product<T>{a} * b >> 8 * sizeof(T)); }, target,
                s[1], s[2]);
    });
  } else if (s.take("wide")) {
    with_type<uint16_t, uint32_t, int16_t, int32_t>(s.type(), [&]<class T>(T) {
      e.compute([](T a, T b) -> Product<T> { return Product<T>{a} * b; }, target, s[1], s[2]);
    });
  } else {
    throw Unsupported();
  }
}

void multiply(Emitter& e, Statement& s) { emit_product(e, s, s[0]); }

void multiply_add(Emitter& e, Statement& s) {
  if (!uses_carry(s) && s.take("lo")) {
    with_cell(s.type(),
              [&]<class T>(T) { e.compute(s, [](T a, T b, T c) -> T { return a * b + c; }); });
    return;
  }
  const Type type = s[0].kind == Value::Kind::kRow64 ? Type::kU64 : Type::kU32;
  const Value product = e.temporary(type);
  emit_product(e, s, product);
  if (uses_carry(s)) {
    emit_with_carry<false>(e, s, product, s[3]);
  } else {
    with_cell(type, [&]<class T>(T) {
      e.compute([](T a, T b) -> T { return a + b; }, s[0], product, s[3]);
    });
  }
}

// `mul24.lo` and `mad24.lo`.
void multiply_24(Emitter& e, Statement& s) {
  if (!s.take("lo")) throw Unsupported();
  with_type<uint32_t, int32_t>(s.type(), [&]<class T>(T) {
    const auto product = [](uint32_t a, uint32_t b, uint32_t c) {
      const auto low_24 = [](uint32_t x) {
        return static_cast<uint32_t>(static_cast<T>(x << 8) >> 8);
      };
      return low_24(a) * low_24(b) + c;
    };
    e.compute(product, s[0], s[1], s[2], s.opcode == "mad24" ? s[3] : Value(0));
  });
}

template <class T>
T wrapping_negate(T a) {
  return static_cast<T>(Cell<T>{0} - to_cell(a));
}

// Never traps: lanes that are switched off hold anything. Dividing by zero gives all ones.
template <class T>
T quotient(T a, T b) {
  const bool negates = std::is_signed_v<T> && b == static_cast<T>(-1);
  const T divisor = b == 0 || negates ? T{1} : b;
  T exact;
  if constexpr (sizeof(T) == 8) {
    exact = a / divisor;
  } else {
    exact = static_cast<T>(static_cast<double>(a) / static_cast<double>(divisor));  // vectorizes
  }
  const T signed_result = negates ? wrapping_negate(a) : exact;
  return b == 0 ? static_cast<T>(-1) : signed_result;
}

void divide(Emitter& e, Statement& s) {
  with_integer(s.type(),
               [&]<class T>(T) { e.compute(s, [](T a, T b) { return quotient(a, b); }); });
}

void remainder(Emitter& e, Statement& s) {
  with_integer(s.type(), [&]<class T>(T) {
    e.compute(s, [](T a, T b) {
      return static_cast<T>(to_cell(a) - to_cell(quotient(a, b)) * to_cell(b));
    });
  });
}

void negate(Emitter& e, Statement& s) {
  with_cell(s.type(), [&]<class T>(T) { e.compute(s, [](T a) { return wrapping_negate(a); }); });
}

void absolute(Emitter& e, Statement& s) {
  with_type<int16_t, int32_t, int64_t>(s.type(), [&]<class T>(T) {
    e.compute(s, [](T a) { return a < 0 ? wrapping_negate(a) : a; });
  });
}

template <bool kMaximum>
void extremum(Emitter& e, Statement& s) {
  with_integer(s.type(), [&]<class T>(T) {
    e.compute(s, [](T a, T b) -> T { return kMaximum ? std::max(a, b) : std::min(a, b); });
  });
  if (s.take("relu")) e.compute([](int32_t a) -> int32_t { return std::max(a, 0); }, s[0], s[0]);
}

void sum_absolute_difference(Emitter& e, Statement& s) {
  with_type<uint32_t, int32_t>(s.type(), [&]<class T>(T) {
    e.compute(s, [](T a, T b, uint32_t c) {
      return c + to_cell(std::max(a, b)) - to_cell(std::min(a, b));
    });
  });
}

// Field `position` of a word that packs fields of `kBits` bits, signed if T is.
template <int kBits, class T>
uint32_t field(T word, uint32_t position) {
  return static_cast<T>(to_cell(word) << (32 - kBits - kBits * position)) >> (32 - kBits);
}

// `dp4a` multiplies four bytes by four bytes, and `dp2a` two halves by two of four bytes.
template <int kTerms>
void dot_product(Emitter& e, Statement& s) {
  const int first_byte = s.take_one_of({"lo", "hi"}) == 1 ? 2 : 0;
  with_type<uint32_t, int32_t>(s.type(0), [&]<class A>(A) {
    with_type<uint32_t, int32_t>(s.type(1), [&]<class B>(B) {
      const auto dot = [](A a, B b, uint32_t sum, uint32_t first) {
        for (int i = 0; i < kTerms; ++i) sum += field<32 / kTerms>(a, i) * field<8>(b, first + i);
        return sum;
      };
      e.compute(dot, s[0], s[1], s[2], s[3], first_byte);
    });
  });
}

}  // namespace

OpcodeTable integer_opcodes() {
  return {{"abs", absolute},        {"add", add<false>},
          {"addc", add<false>},     {"div", divide},
          {"dp2a", dot_product<2>}, {"dp4a", dot_product<4>},
          {"mad", multiply_add},    {"mad24", multiply_24},
          {"madc", multiply_add},   {"max", extremum<true>},
          {"min", extremum<false>}, {"mul", multiply},
          {"mul24", multiply_24},   {"neg", negate},
          {"rem", remainder},       {"sad", sum_absolute_difference},
          {"sub", add<true>},       {"subc", add<true>}};
}

}  // namespace surefoot::simulator
