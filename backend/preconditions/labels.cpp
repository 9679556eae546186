// Ops that take labels or other indices. Autograd saves the labels that the user gave, so a
// backward pass checks them again.

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "backend/preconditions/rules.h"

namespace surefoot::backend::rules {
namespace {

constexpr Wording kBoxWords{
    .rule = "the first number of a box is its image, so all must be in [0, {size})",
    .is_bounds_error = true};

constexpr Wording kPivotWords{
    .rule =
        "pivots passed to lu_unpack must be between 1 and LU.size(-2) inclusive, which is {size}",
    .is_bounds_error = true};

// Also makes the scores the call's subject.
Bounds classes_of(StockCall& call, std::string_view name) {
  const Tensor& scores = call.tensor(name);
  call.subject = Subject::of(scores);
  if (scores.dim() == 0) return {.size = 1, .role = Role::kLabel};
  return {.dim = scores.dim() - 1, .size = scores.size(-1), .role = Role::kLabel};
}

}  // namespace

void max_unpool(StockCall& call) {
  const int64_t plane = c10::multiply_integers(call["output_size"].toDimVector());
  check(call, call.index("indices"), {.size = plane, .role = Role::kFlatIndex});
}

void multi_margin_loss(StockCall& call) {
  check(call, call.index("target"), classes_of(call, "self"));
}

void multilabel_margin_loss(StockCall& call) {
  Bounds classes = classes_of(call, "self");
  classes.ignored = -1;  // ends a sample's labels
  call.ignores_out_strides = true;
  check(call, call.index("target"), classes);
}

// What lies past a target's length is padding, and may hold anything.
void ctc_loss(StockCall& call) {
  Tensor& given = call.tensor("targets");
  if (given.dim() == 1) given = given.contiguous();  // as stock's kernel takes it to be
  const Index targets = call.index("targets");
  const c10::DimVector lengths = call["target_lengths"].toDimVector();
  const bool is_joined = targets.dim() == 1;
  const bool is_padded = targets.dim() == 2 && targets.size(0) == std::ssize(lengths);
  if ((!is_joined && !is_padded) || targets.numel() == 0) return;
  const Bounds classes = classes_of(call, "log_probs");
  const int64_t total = c10::sum_integers(lengths);
  const Tensor counts = at::tensor(at::IntArrayRef(lengths));
  if (call.device.is_cpu()) {
    const auto is_padding = [&] { return at::arange(targets.size(1)).ge(counts.unsqueeze(1)); };
    return check(
        call, Index(is_joined ? targets.slice(0, 0, total) : targets.masked_fill(is_padding(), 0)),
        classes);
  }
  const Tensor by_row =
      is_padded ? counts.pin_memory().to(targets.device(), at::kLong, true) : Tensor();
  check(call, targets.as(targets.contiguous()), classes,
        {kernels::FastDivisor(targets.size(-1)), total,
         is_padded ? by_row.const_data_ptr<int64_t>() : nullptr});
}

// torchvision's are rows of an image's number and four corners.
void boxes(StockCall& call) {
  constexpr int64_t kBoxLength = 5;
  Tensor& rois = call.tensor("rois");
  if (call.subject.sizes.size() != 4 || rois.dim() != 2 || rois.size(1) != kBoxLength) return;
  const int64_t images =
      call.has("batch_size") ? call["batch_size"].toInt() : call.subject.sizes[0];
  // The kernels truncate. With no image, nothing is above -1 and below 0 that they could use.
  const double highest = images == 0 ? -1 : std::nextafter(static_cast<double>(images), 0);
  const ElementRule rule{&kBoxWords, {.reals = {std::nextafter(-1.0, 0), highest}}, images};
  check(call, rois = rois.contiguous(), rule, {kernels::FastDivisor(kBoxLength), 1});
}

// Pivots count from 1. Stock reads one for each element of the diagonal, however many there are.
void lu_unpack(StockCall& call) {
  const Tensor& factors = call.tensor("LU_data");
  Tensor& pivots = call.tensor("LU_pivots");
  if (!call["unpack_pivots"].toBool() || factors.dim() < 2 || factors.numel() == 0 ||
      !pivots.defined())
    return;
  const int64_t rows = factors.size(-2);
  const int64_t needed = std::min(rows, factors.size(-1));
  TORCH_CHECK(pivots.dim() != 0 && pivots.size(-1) >= needed, call.name(), " needs ", needed,
              " pivots for each matrix of LU_data ", factors.sizes(), ", but LU_pivots has shape ",
              pivots.sizes());
  check(call, pivots = pivots.narrow(-1, 0, needed),
        ElementRule{&kPivotWords, {.integers = {1, rows, 1}}, rows});
}

}  // namespace surefoot::backend::rules
