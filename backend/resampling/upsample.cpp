#include "backend/resampling/upsample.h"

#include <ATen/MemoryOverlap.h>

#include "backend/core/copy.h"
#include "backend/lowering/planes.h"
#include "kernels/resampling/launch.h"

namespace surefoot::backend {
namespace {

using kernels::resampling::Filter;
using kernels::resampling::Sampling;

Filter filter_of(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::kLinear:
      return Filter::kLinear;
    case Interpolation::kCubic:
      return Filter::kCubic;
    case Interpolation::kAntialiasedLinear:
      return Filter::kAntialiasedLinear;
    case Interpolation::kAntialiasedCubic:
      return Filter::kAntialiasedCubic;
    default:
      return Filter::kNearest;
  }
}

// A factor such as 1.1 can leave a size as it was. Stock's forward kernels then disagree on whether
// it still applies, and this follows each of them.
bool ignores_factor(const Upsampling& upsampling, const kernels::PlaneOperands& operands, int d) {
  const Filter filter = filter_of(upsampling.interpolation);
  if (filter == Filter::kNearest) {
    return upsampling.rank == 2 && operands.source_sizes[d] == operands.target_sizes[d];
  }
  return filter <= Filter::kCubic && operands.source_sizes == operands.target_sizes;
}

std::array<Sampling, 3> sampling_of(const Upsampling& upsampling,
                                    const kernels::PlaneOperands& operands) {
  std::array<Sampling, 3> axes;
  for (int i = 0; i < upsampling.rank; ++i) {
    const int d = 3 - upsampling.rank + i;
    if (ignores_factor(upsampling, operands, d)) continue;
    axes[d] = {filter_of(upsampling.interpolation),
               upsampling.interpolation != Interpolation::kNearest && !upsampling.aligns_corners,
               upsampling.aligns_corners, upsampling.factors[i]};
  }
  return axes;
}

template <class Run>
void resample(Call& call, const Tensor& input, const Upsampling& upsampling, Run run) {
  const Tensor& target = call.outputs[0];
  if (target.numel() == 0) return;
  if (call.outputs.form() == Form::kOut) at::assert_no_internal_overlap(target);
  const Tensor source = unshared(call, input);
  const kernels::PlaneOperands operands = plane_operands(upsampling.rank, source, target);
  run(operands, sampling_of(upsampling, operands));
}

}  // namespace

bool takes_upsampling(Call& call, const Tensor& source) {
  if (call.device.is_cpu()) {
    call.decline();
  } else if (!floating_dtype_of(source) || call.prefers_stock()) {  // nearest also takes uint8
    call.leave_to_stock();
  }
  return call.route() == Call::Route::kSurefoot;
}

void upsample(Call& call, const Tensor& self, const Upsampling& upsampling) {
  resample(call, self, upsampling, [&](const auto& operands, const auto& sampling) {
    call.device.launch(
        plan_upsample(operands, sampling, call.device.limits(), call.device.tuning()));
  });
}

void upsample_gradient(Call& call, const Tensor& grad_output, const Upsampling& upsampling) {
  resample(call, grad_output, upsampling, [&](const auto& operands, const auto& sampling) {
    auto plan = plan_gradient(operands, sampling, call.device.limits(), call.device.tuning());
    for (kernels::resampling::SampleAxis& axis : plan.axes) {
      if (!axis.is_antialiased()) continue;
      axis.norms = call.device.scratch(axis.output * size_of(accumulator_of(plan.dtype)));
    }
    call.device.launch(plan);
  });
}

}  // namespace surefoot::backend
