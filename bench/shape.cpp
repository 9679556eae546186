#include "bench/shape.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <array>

namespace surefoot::bench {
namespace {

std::mt19937 seeded(std::string_view workload, int variant) {
  const std::string name = c10::str(workload, variant);
  std::seed_seq seed(name.begin(), name.end());
  return std::mt19937(seed);
}

}  // namespace

Shape::Shape(std::string_view workload, int variant, int64_t scale)
    : variant_(variant), scale_(scale), random_(seeded(workload, variant)) {}

// The standard's distributions differ between libraries, but its engines do not.
int64_t Shape::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_()) % (high - low + 1);
}

int64_t Shape::count(int64_t named) const { return named * scale_ / (variant_ == 0 ? 1 : 2); }

int64_t Shape::width(int64_t named) {
  if (variant_ == 0) return named;
  const int64_t octave = std::max<int64_t>(1, named >> between(0, 2));
  const int64_t drawn = between(octave, 2 * octave);
  return between(0, 1) == 0 && drawn > 8 ? drawn / 8 * 8 : drawn;
}

int64_t Shape::side(int64_t named) {
  return variant_ == 0 ? named : between(named / 2, named * 5 / 4);
}

Window Shape::window(Window named) {
  if (variant_ == 0) return named;
  const int64_t kernel = between(2, 5);
  const Window drawn{kernel, between(1, kernel), between(0, 1) * (kernel / 2)};
  notes_ += c10::str(", kernel ", kernel, " stride ", drawn.stride, " padding ", drawn.padding);
  return drawn;
}

c10::ScalarType Shape::dtype(c10::ScalarType named) {
  constexpr std::array kTypes{c10::kFloat,    c10::kFloat, c10::kBFloat16,
                              c10::kBFloat16, c10::kHalf,  c10::kDouble};
  return variant_ == 0 ? named : kTypes.at(between(0, kTypes.size() - 1));
}

int64_t Shape::storage_offset() { return variant_ % 3 == 0 && variant_ != 0 ? between(1, 7) : 0; }

}  // namespace surefoot::bench
