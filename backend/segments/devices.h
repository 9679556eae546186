// What each device does for the segment ops, once the arguments are validated and the outputs made.
// An undefined `rows`, `starts`, `weight` or `bias` is absent.
#pragma once

#include "backend/core/call.h"
#include "kernels/faults/index_list.h"

namespace surefoot::backend {

// Entry e puts row `rows[e]`, or row e, in segment `ids[e]`.
struct Membership {
  Tensor ids;
  Tensor rows;
  int64_t segments = 0;
  kernels::IndexLists lists;  // of `ids`, then of `rows`
  kernels::FaultSlot slot;
};

struct NormTensors {
  Tensor x;
  Tensor weight;
  Tensor mean;
  Tensor rstd;
};

class SegmentDevice {
 public:
  virtual ~SegmentDevice() = default;

  virtual void mean(Call& call, const Membership& members, const Tensor& x, const Tensor& result,
                    const Tensor& starts) const = 0;

  // Sums row r of `grad`, over the size of forward segment r, into the segments of `members`.
  virtual void scatter_mean_gradient(Call& call, const Membership& members, const Tensor& grad,
                                     const Tensor& starts, const Tensor& result) const = 0;

  virtual void sum(Call& call, const Membership& members, const Tensor& x,
                   const Tensor& result) const = 0;

  // Gives each row its segment's row of `grad`, over the segment's size if there are `starts`.
  virtual void gather_gradient(Call& call, const Membership& members, const Tensor& grad,
                               const Tensor& starts, const Tensor& result) const = 0;

  virtual void max(Call& call, const Membership& members, const Tensor& x, const Tensor& result,
                   const Tensor& winners) const = 0;

  virtual void max_gradient(Call& call, const Membership& members, const Tensor& grad,
                            const Tensor& winners, const Tensor& result) const = 0;

  virtual void normalize(Call& call, const Membership& members, const NormTensors& norm,
                         const Tensor& bias, double eps, const Tensor& result) const = 0;

  virtual void normalize_gradient(Call& call, const Membership& members, const NormTensors& norm,
                                  const Tensor& grad, const Tensor& grad_x,
                                  const Tensor& grad_affine) const = 0;
};

const SegmentDevice& segments_on_cpu();
const SegmentDevice& segments_on_cuda();

}  // namespace surefoot::backend
