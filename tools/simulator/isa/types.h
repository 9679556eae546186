// PTX's types, and the C++ types that stand for them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>
#include <type_traits>

namespace surefoot::simulator {

// Thrown while decoding a statement that the simulator does not implement.
struct Unsupported : std::exception {};

// `.b32` and its kin are treated as unsigned.
enum class Type : uint8_t {
  kPredicate,
  kU8,
  kU16,
  kU32,
  kU64,
  kS8,
  kS16,
  kS32,
  kS64,
  kF16,
  kBF16,
  kF16x2,
  kBF16x2,
  kF32,
  kF64,
};

std::optional<Type> parse_type(std::string_view name);
int bytes_of(Type type);

constexpr bool is_float(Type type) { return type >= Type::kF16; }
constexpr bool is_signed(Type type) { return type >= Type::kS8 && type <= Type::kS64; }

// Narrowing rounds to nearest even, and turns any NaN into 0x7FFF as a GPU does.
struct Half {
  uint16_t bits;

  static Half from(float value) {
    const auto rounded = std::bit_cast<uint16_t>(static_cast<_Float16>(value));
    return {std::isnan(value) ? uint16_t{0x7FFF} : rounded};
  }
  float value() const { return static_cast<float>(std::bit_cast<_Float16>(bits)); }
};

struct BFloat16 {
  uint16_t bits;

  static BFloat16 from(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
    return {static_cast<uint16_t>(std::isnan(value) ? 0x7FFF : rounded)};
  }
  float value() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <class Element>
struct Pair {
  uint32_t bits;

  static Pair of(Element low, Element high) { return {uint32_t{high.bits} << 16 | low.bits}; }
  Element low() const { return {static_cast<uint16_t>(bits)}; }
  Element high() const { return {static_cast<uint16_t>(bits >> 16)}; }
};

template <class T>
concept HalfWidth = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <class T>
consteval Type type_of() {
  if (std::is_same_v<T, bool>) return Type::kPredicate;
  if (std::is_same_v<T, Half>) return Type::kF16;
  if (std::is_same_v<T, BFloat16>) return Type::kBF16;
  if (std::is_same_v<T, Pair<Half>>) return Type::kF16x2;
  if (std::is_same_v<T, Pair<BFloat16>>) return Type::kBF16x2;
  if (std::is_same_v<T, float>) return Type::kF32;
  if (std::is_same_v<T, double>) return Type::kF64;
  const Type byte = std::is_signed_v<T> ? Type::kS8 : Type::kU8;
  return static_cast<Type>(static_cast<int>(byte) + std::countr_zero(sizeof(T)));
}

// Calls `visit(T{})` for the one of `Types` that stands for `type`.
template <class... Types, class Visitor>
void with_type(Type type, Visitor visit) {
  if (!((type == type_of<Types>() && (visit(Types{}), true)) || ...)) throw Unsupported();
}

// The types that integer arithmetic has.
template <class Visitor>
void with_integer(Type type, Visitor visit) {
  with_type<uint16_t, uint32_t, uint64_t, int16_t, int32_t, int64_t>(type, visit);
}

template <class Visitor>
void with_integer_or_byte(Type type, Visitor visit) {
  with_type<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t, int64_t>(type, visit);
}

template <class Visitor>
void with_float(Type type, Visitor visit) {
  with_type<float, double, Half, BFloat16, Pair<Half>, Pair<BFloat16>>(type, visit);
}

// For operations whose low bits depend on neither the sign nor the high bits of their operands.
template <class Visitor>
void with_cell(Type type, Visitor visit) {
  if (type == Type::kPredicate) throw Unsupported();
  with_type<uint32_t, uint64_t>(bytes_of(type) == 8 ? Type::kU64 : Type::kU32, visit);
}

// Applies an operation on floats to any floating-point type. Rounding twice, to float and then to a
// half-width type, gives the correctly rounded sum, difference or product.
template <class Operation, class T, class... Rest>
T apply_float(Operation operation, T first, Rest... rest) {
  if constexpr (std::is_floating_point_v<T>) {
    return operation(first, rest...);
  } else if constexpr (HalfWidth<T>) {
    return T::from(operation(first.value(), rest.value()...));
  } else {
    return T::of(apply_float(operation, first.low(), rest.low()...),
                 apply_float(operation, first.high(), rest.high()...));
  }
}

// Given the float nearest to some value and the value's `excess` over it, picks the neighbour with
// an odd last bit if there is any excess. Narrowing that again is the same as rounding only once.
template <class Wide>
float round_to_odd(float nearest, Wide excess) {
  const auto bits = std::bit_cast<uint32_t>(nearest);
  if (!(excess < 0 || excess > 0) || (bits & 1) != 0) return nearest;
  return std::bit_cast<float>((excess < 0) == (bits >> 31 != 0) ? bits + 1 : bits - 1);
}

}  // namespace surefoot::simulator
