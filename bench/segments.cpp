// Stock has no segment ops, so its side is the usual formulation with index_add_.

#include "bench/own_ops.h"
#include "bench/workload.h"

namespace surefoot::bench {
namespace {

constexpr int64_t kClouds = 8;
constexpr double kEps = 1e-8;

Inputs clouds(Shape& s) {
  return {data_of(s, {s.count(32771), s.width(32)}, at::kFloat),
          std::get<0>(uniform(s.count(32771), kClouds).sort())};
}

Tensor stock_mean(const Tensor& x, const Tensor& ids) {
  const Tensor counts = x.new_zeros({kClouds}).index_add_(0, ids, x.new_ones({x.size(0)}));
  return x.new_zeros({kClouds, x.size(1)}).index_add_(0, ids, x).div(counts.unsqueeze(1));
}

Tensor stock_norm(const Tensor& x, const Tensor& ids) {
  const Tensor centred = x.sub(stock_mean(x, ids).index(subscripts(ids)));
  return centred.mul(
      stock_mean(centred.mul(centred), ids).add(kEps).rsqrt().index(subscripts(ids)));
}

Problem segment_mean(Shape& s) {
  const Inputs inputs = clouds(s);
  return {inputs, bytes(inputs), [](const Inputs& in) { return stock_mean(in[0], in[1]); },
          [](const Inputs& in) {
            return call_own_op("surefoot::segment_mean", in[0], in[1], kClouds);
          }};
}

Problem segment_instance_norm(Shape& s) {
  const Inputs inputs = clouds(s);
  return {inputs, 3 * bytes(inputs[0]) + 2 * bytes(inputs[1]),
          [](const Inputs& in) { return stock_norm(in[0], in[1]); },
          [](const Inputs& in) {
            const c10::IValue none;
            return call_own_op("surefoot::segment_instance_norm", in[0], in[1], kClouds, none, none,
                               kEps);
          }};
}

}  // namespace

std::vector<Workload> segment_workloads() {
  return {
      {"segment_mean", segment_mean},
      {"segment_instance_norm", segment_instance_norm},
  };
}

}  // namespace surefoot::bench
