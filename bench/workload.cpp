#include "bench/workload.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/randperm.h>

namespace surefoot::bench {
namespace {

std::string describe(const Problem& problem) {
  constexpr int64_t kShownInputs = 3;
  const int64_t count = std::ssize(problem.inputs);
  std::string text;
  for (int64_t i = 0; i < (count > kShownInputs ? 1 : count); ++i) {
    const Tensor& input = problem.inputs[i];
    text += c10::str(i == 0 ? "" : " ", input.scalar_type(), input.sizes());
  }
  if (count > kShownInputs) text += c10::str(" and ", count - 1, " more");
  if (problem.storage_offset != 0) text += c10::str(", offset ", problem.storage_offset);
  return text;
}

}  // namespace

Problem make_seeded(const Workload& workload, int64_t scale) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(0);
  Shape shape(workload.name, workload.variant, scale);
  Problem problem = workload.make(shape);
  problem.storage_offset = shape.storage_offset();
  problem.description = describe(problem) + shape.notes();
  return problem;
}

Tensor data(at::IntArrayRef sizes, at::ScalarType dtype, at::MemoryFormat format) {
  return at::randn(sizes).to(dtype).contiguous(format);
}

Tensor data_of(Shape& shape, at::IntArrayRef sizes, at::ScalarType named, at::MemoryFormat format) {
  return data(sizes, shape.dtype(named), format);
}

Tensor uniform(int64_t count, int64_t bound) { return at::randint(bound, {count}, at::kLong); }

Tensor distinct(int64_t count, int64_t bound) { return at::randperm(bound).narrow(0, 0, count); }

Tensor zipf(int64_t count, int64_t bound) {
  return at::arange(1, bound + 1, at::kFloat).reciprocal().multinomial(count, /*replacement=*/true);
}

Tensor shuffled_rows(int64_t rows, int64_t columns) { return at::rand({rows, columns}).argsort(); }

int64_t count_distinct(const Tensor& ids) { return ids.bincount().count_nonzero().item<int64_t>(); }

}  // namespace surefoot::bench
