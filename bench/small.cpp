// Calls so small that the host and the launch decide their time.

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>

#include "bench/workload.h"

namespace surefoot::bench {
namespace {

Problem label_lookup(Shape& /*shape*/) {
  const Tensor labels = uniform(57, 80);
  return {{data({80, 4}), labels}, bytes(labels) + 2 * 57 * 4 * 4, [](const Inputs& in) {
            return in[0].index(subscripts(in[1]));
          }};
}

Problem one_token_write(Shape& /*shape*/) {
  const Inputs inputs{data({256, 8, 128}, at::kBFloat16), uniform(1, 256),
                      data({1, 8, 128}, at::kBFloat16)};
  return {inputs, bytes(inputs[1]) + 2 * bytes(inputs[2]),
          [](const Inputs& in) { return in[0].index_put_(subscripts(in[1]), in[2]); }};
}

Problem one_token_cat(Shape& /*shape*/) {
  const Inputs inputs{data({1, 8, 15, 64}, at::kBFloat16), data({1, 8, 1, 64}, at::kBFloat16)};
  return {inputs, 2 * bytes(inputs), [](const Inputs& in) { return at::cat(in, 2); }};
}

Problem small_pool(Shape& /*shape*/) {
  const Tensor x = data({1, 16, 8, 8});
  return {{x}, bytes(x) * 5 / 4, [](const Inputs& in) { return at::avg_pool2d(in[0], 2); }};
}

}  // namespace

std::vector<Workload> small_workloads() {
  return {
      {"label_lookup", label_lookup},
      {"one_token_write", one_token_write},
      {"one_token_cat", one_token_cat},
      {"small_pool", small_pool},
  };
}

}  // namespace surefoot::bench
