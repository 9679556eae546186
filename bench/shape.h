// The sizes, types and offsets of a workload: the ones that it names, or seeded ones around them.
#pragma once

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

namespace surefoot::bench {

struct Window {
  int64_t kernel;
  int64_t stride;
  int64_t padding = 0;
};

// Variant 0 returns what it is given. The others draw anew at each call, so a workload makes its
// draws in separate statements or in braces, where their order is fixed.
class Shape {
 public:
  Shape(std::string_view workload, int variant, int64_t scale);

  // How many rows or samples. It grows with the scale, and variants have half as many.
  int64_t count(int64_t named) const;

  // A row's width or a number of channels: from a quarter to twice the named one. Half of the draws
  // are rounded to a multiple of 8.
  int64_t width(int64_t named);

  // An image's side: from half to five quarters of the named one.
  int64_t side(int64_t named);

  // Kernels of 2 to 5, any stride that leaves no gap, and no padding or the most.
  Window window(Window named);

  c10::ScalarType dtype(c10::ScalarType named);

  // The elements between the start of a storage and its tensor. Every third variant has some.
  int64_t storage_offset();

  // The draws that the inputs' sizes do not show.
  const std::string& notes() const { return notes_; }

 private:
  int64_t between(int64_t low, int64_t high);

  int variant_;
  int64_t scale_;
  std::mt19937 random_;
  std::string notes_;
};

}  // namespace surefoot::bench
