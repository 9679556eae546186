// The bodies of the upsampling ops. Their schemas differ only in the options after the sizes.
#pragma once

#include "backend/core/call.h"

namespace surefoot::backend {

enum class Interpolation : uint8_t {
  kNearest,
  kNearestExact,
  kLinear,
  kCubic,
  kAntialiasedLinear,
  kAntialiasedCubic,
};

struct Upsampling {
  template <class... Options>
  explicit Upsampling(Interpolation interpolation, Options... options)
      : interpolation(interpolation) {
    (take(options), ...);
  }

  void take(bool align_corners) { aligns_corners = align_corners; }
  void take(std::optional<double> factor) { factors[rank++] = factor; }

  Interpolation interpolation;
  bool aligns_corners = false;
  int rank = 0;
  std::array<std::optional<double>, 3> factors;
};

// If it returns false, the call has been given to stock.
bool takes_upsampling(Call& call, const Tensor& source);

// Each fills the call's output.
void upsample(Call& call, const Tensor& self, const Upsampling& upsampling);
void upsample_gradient(Call& call, const Tensor& grad_output, const Upsampling& upsampling);

// `Meta` is the op's structured meta function, and `Signature` its functional form's.
template <Interpolation kInterpolation, class Meta, class Signature>
struct UpsamplingOp;

template <Interpolation kInterpolation, class Meta, class... Options>
struct UpsamplingOp<kInterpolation, Meta, Tensor(const Tensor&, c10::SymIntArrayRef, Options...)> {
  static void body(Call& call, const Tensor& self, c10::SymIntArrayRef output_size,
                   Options... options) {
    if (!takes_upsampling(call, self)) return;
    call.outputs.set_by<Meta>(self, C10_AS_INTARRAYREF_SLOW(output_size), options...);
    upsample(call, self, Upsampling(kInterpolation, options...));
  }
};

template <Interpolation kInterpolation, class Meta, class... Options>
struct UpsamplingOp<kInterpolation, Meta,
                    Tensor(const Tensor&, c10::SymIntArrayRef, c10::SymIntArrayRef, Options...)> {
  static void body(Call& call, const Tensor& grad_output, c10::SymIntArrayRef output_size,
                   c10::SymIntArrayRef input_size, Options... options) {
    if (!takes_upsampling(call, grad_output)) return;
    call.outputs.set_by<Meta>(grad_output, C10_AS_INTARRAYREF_SLOW(output_size),
                              C10_AS_INTARRAYREF_SLOW(input_size), options...);
    upsample_gradient(call, grad_output, Upsampling(kInterpolation, options...));
  }
};

}  // namespace surefoot::backend
