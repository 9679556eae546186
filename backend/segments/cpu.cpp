// The segment ops on the CPU: stock ops in double, on ids that have been checked.

#include <ATen/ops/arange.h>
#include <ATen/ops/bincount.h>
#include <ATen/ops/zeros.h>

#include "backend/segments/devices.h"

namespace surefoot::backend {
namespace {

Tensor wide(const Tensor& tensor) { return tensor.to(at::kDouble); }

// Sums `entries`, which has a row for each, by segment.
Tensor sums(const Membership& members, const Tensor& entries) {
  return at::zeros({members.segments, entries.size(1)}, entries.options())
      .index_add_(0, members.ids, entries);
}

Tensor sizes_of(const Membership& members) {
  return at::bincount(members.ids, {}, members.segments);
}

// An empty segment sums to 0, and so does its mean.
Tensor over_sizes(const Tensor& sums, const Tensor& sizes) {
  return sums.div(sizes.clamp_min(1).unsqueeze(1));
}

Tensor for_each_entry(const Membership& members, const Tensor& of_segments) {
  return of_segments.index_select(0, members.ids);
}

Tensor entry_rows(const Membership& members, const Tensor& matrix) {
  return members.rows.defined() ? matrix.index_select(0, members.rows) : matrix;
}

// As a column, in the type of `winners`.
Tensor row_numbers(const Membership& members, const Tensor& winners) {
  return at::arange(members.ids.numel(), winners.options()).unsqueeze(1);
}

class OnCpu final : public SegmentDevice {
 public:
  void mean(Call& /*call*/, const Membership& members, const Tensor& x, const Tensor& result,
            const Tensor& starts) const override {
    const Tensor sizes = sizes_of(members);
    result.copy_(over_sizes(sums(members, wide(entry_rows(members, x))), sizes));
    starts.zero_().slice(0, 1).copy_(sizes.cumsum(0));
  }

  void scatter_mean_gradient(Call& /*call*/, const Membership& members, const Tensor& grad,
                             const Tensor& starts, const Tensor& result) const override {
    result.copy_(sums(members, entry_rows(members, over_sizes(wide(grad), starts.diff()))));
  }

  void sum(Call& /*call*/, const Membership& members, const Tensor& x,
           const Tensor& result) const override {
    result.copy_(sums(members, wide(x)));
  }

  void gather_gradient(Call& /*call*/, const Membership& members, const Tensor& grad,
                       const Tensor& starts, const Tensor& result) const override {
    result.copy_(
        for_each_entry(members, starts.defined() ? over_sizes(wide(grad), starts.diff()) : grad));
  }

  void max(Call& /*call*/, const Membership& members, const Tensor& x, const Tensor& result,
           const Tensor& winners) const override {
    const Tensor ids = members.ids.to(at::kLong).unsqueeze(1).expand_as(x);
    result.zero_().scatter_reduce_(0, ids, x, "amax", /*include_self=*/false);
    const Tensor loses = x.ne(for_each_entry(members, result)).logical_and_(x.eq(x));
    const Tensor rows = row_numbers(members, winners).masked_fill(loses, x.size(0));
    winners.fill_(-1).scatter_reduce_(0, ids, rows, "amin", /*include_self=*/false);
  }

  void max_gradient(Call& /*call*/, const Membership& members, const Tensor& grad,
                    const Tensor& winners, const Tensor& result) const override {
    const Tensor loses = for_each_entry(members, winners).ne(row_numbers(members, winners));
    result.copy_(for_each_entry(members, grad)).masked_fill_(loses, 0);
  }

  void normalize(Call& /*call*/, const Membership& members, const NormTensors& norm,
                 const Tensor& bias, double eps, const Tensor& result) const override {
    const Tensor sizes = sizes_of(members);
    const Tensor x = wide(norm.x);
    const Tensor mean = over_sizes(sums(members, x), sizes);
    const Tensor y = x.sub(for_each_entry(members, mean));
    const Tensor rstd = over_sizes(sums(members, y.square()), sizes).add_(eps).rsqrt_();
    y.mul_(for_each_entry(members, rstd));
    if (norm.weight.defined()) y.mul_(norm.weight);
    if (bias.defined()) y.add_(bias);
    result.copy_(y);
    norm.mean.copy_(mean);
    norm.rstd.copy_(rstd).masked_fill_(sizes.eq(0).unsqueeze(1), 0);
  }

  void normalize_gradient(Call& /*call*/, const Membership& members, const NormTensors& norm,
                          const Tensor& grad, const Tensor& grad_x,
                          const Tensor& grad_affine) const override {
    const Tensor sizes = sizes_of(members);
    const Tensor rstd = for_each_entry(members, norm.rstd);
    const Tensor normalized = wide(norm.x).sub(for_each_entry(members, norm.mean)).mul_(rstd);
    const Tensor upstream = wide(grad);
    const Tensor times_normalized = sums(members, upstream.mul(normalized));
    const Tensor plain = sums(members, upstream);
    grad_affine[0].copy_(times_normalized.sum(0));
    grad_affine[1].copy_(plain.sum(0));

    const Tensor result = upstream.sub(for_each_entry(members, over_sizes(plain, sizes)));
    result.addcmul_(normalized, for_each_entry(members, over_sizes(times_normalized, sizes)), -1);
    if (norm.weight.defined()) result.mul_(norm.weight);
    grad_x.copy_(result.mul_(rstd));
  }
};

}  // namespace

const SegmentDevice& segments_on_cpu() {
  static const OnCpu device;
  return device;
}

}  // namespace surefoot::backend
