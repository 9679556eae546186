#include "bench/workload.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/randperm.h>

namespace surefoot::bench {

Problem make_seeded(const Workload& workload, int64_t scale) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(0);
  return workload.make(scale);
}

Tensor data(at::IntArrayRef sizes, at::ScalarType dtype, at::MemoryFormat format) {
  return at::randn(sizes).to(dtype).contiguous(format);
}

Tensor uniform(int64_t count, int64_t bound) { return at::randint(bound, {count}, at::kLong); }

Tensor distinct(int64_t count, int64_t bound) { return at::randperm(bound).narrow(0, 0, count); }

Tensor zipf(int64_t count, int64_t bound) {
  return at::arange(1, bound + 1, at::kFloat).reciprocal().multinomial(count, /*replacement=*/true);
}

Tensor shuffled_rows(int64_t rows, int64_t columns) { return at::rand({rows, columns}).argsort(); }

int64_t count_distinct(const Tensor& ids) { return ids.bincount().count_nonzero().item<int64_t>(); }

}  // namespace surefoot::bench
