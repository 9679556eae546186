// Upsampling. F.interpolate reaches these through stock's composites. Bicubic and antialiased
// filters keep stock's forward kernels.

#include <ATen/core/Tensor.h>  // the headers below need its types, and do not include them
#include <ATen/ops/_upsample_bicubic2d_aa_backward_meta.h>
#include <ATen/ops/_upsample_bicubic2d_aa_backward_ops.h>
#include <ATen/ops/_upsample_bilinear2d_aa_backward_meta.h>
#include <ATen/ops/_upsample_bilinear2d_aa_backward_ops.h>
#include <ATen/ops/_upsample_nearest_exact1d_backward_meta.h>
#include <ATen/ops/_upsample_nearest_exact1d_backward_ops.h>
#include <ATen/ops/_upsample_nearest_exact1d_meta.h>
#include <ATen/ops/_upsample_nearest_exact1d_ops.h>
#include <ATen/ops/_upsample_nearest_exact2d_backward_meta.h>
#include <ATen/ops/_upsample_nearest_exact2d_backward_ops.h>
#include <ATen/ops/_upsample_nearest_exact2d_meta.h>
#include <ATen/ops/_upsample_nearest_exact2d_ops.h>
#include <ATen/ops/_upsample_nearest_exact3d_backward_meta.h>
#include <ATen/ops/_upsample_nearest_exact3d_backward_ops.h>
#include <ATen/ops/_upsample_nearest_exact3d_meta.h>
#include <ATen/ops/_upsample_nearest_exact3d_ops.h>
#include <ATen/ops/upsample_bicubic2d_backward_meta.h>
#include <ATen/ops/upsample_bicubic2d_backward_ops.h>
#include <ATen/ops/upsample_bilinear2d_backward_meta.h>
#include <ATen/ops/upsample_bilinear2d_backward_ops.h>
#include <ATen/ops/upsample_bilinear2d_meta.h>
#include <ATen/ops/upsample_bilinear2d_ops.h>
#include <ATen/ops/upsample_linear1d_backward_meta.h>
#include <ATen/ops/upsample_linear1d_backward_ops.h>
#include <ATen/ops/upsample_linear1d_meta.h>
#include <ATen/ops/upsample_linear1d_ops.h>
#include <ATen/ops/upsample_nearest1d_backward_meta.h>
#include <ATen/ops/upsample_nearest1d_backward_ops.h>
#include <ATen/ops/upsample_nearest1d_meta.h>
#include <ATen/ops/upsample_nearest1d_ops.h>
#include <ATen/ops/upsample_nearest2d_backward_meta.h>
#include <ATen/ops/upsample_nearest2d_backward_ops.h>
#include <ATen/ops/upsample_nearest2d_meta.h>
#include <ATen/ops/upsample_nearest2d_ops.h>
#include <ATen/ops/upsample_nearest3d_backward_meta.h>
#include <ATen/ops/upsample_nearest3d_backward_ops.h>
#include <ATen/ops/upsample_nearest3d_meta.h>
#include <ATen/ops/upsample_nearest3d_ops.h>
#include <ATen/ops/upsample_trilinear3d_backward_meta.h>
#include <ATen/ops/upsample_trilinear3d_backward_ops.h>
#include <ATen/ops/upsample_trilinear3d_meta.h>
#include <ATen/ops/upsample_trilinear3d_ops.h>

#include "backend/resampling/upsample.h"
#include "registration/bind.h"

namespace surefoot::registration {

#define SUREFOOT_UPSAMPLING(interpolation, op, out)                                            \
  bind<backend::UpsamplingOp<backend::Interpolation::interpolation, at::meta::structured_##op, \
                             ops::op::schema>::body,                                           \
       ops::op, ops::op##_##out>(m)

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  SUREFOOT_UPSAMPLING(kNearest, upsample_nearest1d, out);
  SUREFOOT_UPSAMPLING(kNearest, upsample_nearest1d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kNearest, upsample_nearest2d, out);
  SUREFOOT_UPSAMPLING(kNearest, upsample_nearest2d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kNearest, upsample_nearest3d, out);
  SUREFOOT_UPSAMPLING(kNearest, upsample_nearest3d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kNearestExact, _upsample_nearest_exact1d, out);
  SUREFOOT_UPSAMPLING(kNearestExact, _upsample_nearest_exact1d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kNearestExact, _upsample_nearest_exact2d, out);
  SUREFOOT_UPSAMPLING(kNearestExact, _upsample_nearest_exact2d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kNearestExact, _upsample_nearest_exact3d, out);
  SUREFOOT_UPSAMPLING(kNearestExact, _upsample_nearest_exact3d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kLinear, upsample_linear1d, out);
  SUREFOOT_UPSAMPLING(kLinear, upsample_linear1d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kLinear, upsample_bilinear2d, out);
  SUREFOOT_UPSAMPLING(kLinear, upsample_bilinear2d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kLinear, upsample_trilinear3d, out);
  SUREFOOT_UPSAMPLING(kLinear, upsample_trilinear3d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kCubic, upsample_bicubic2d_backward, grad_input);
  SUREFOOT_UPSAMPLING(kAntialiasedLinear, _upsample_bilinear2d_aa_backward, grad_input);
  SUREFOOT_UPSAMPLING(kAntialiasedCubic, _upsample_bicubic2d_aa_backward, grad_input);
}

#undef SUREFOOT_UPSAMPLING

}  // namespace surefoot::registration
