#include "backend/lowering/mask.h"

#include <ATen/ops/count_nonzero.h>
#include <ATen/ops/nonzero.h>
#include <c10/util/accumulate.h>

#include "backend/core/copy.h"
#include "kernels/indexing/mask_scan.h"

namespace surefoot::backend {
namespace {

Index room_for_positions(const Call& call, const Tensor& mask) {
  const bool is_narrow =
      kernels::indexing::position_type(mask.numel()) == kernels::IndexType::kInt32;
  return Index(call.device.allocate({mask.numel()}, is_narrow ? at::kInt : at::kLong));
}

void scan(CheckedCall& call, const Tensor& mask, const Tensor& positions, int64_t* count) {
  const Tensor flags = contiguous(call, mask);
  const kernels::indexing::MaskScan plan{bytes_of(flags), flags.numel(),
                                         mutable_bytes_of(positions), count};
  size_t scratch_bytes = 0;
  C10_CUDA_CHECK(scan_scratch_bytes(plan, scratch_bytes));
  call.device.launch(plan, call.device.scratch(static_cast<int64_t>(scratch_bytes)), scratch_bytes);
}

void shorten(const Tensor& positions, int64_t size) {
  positions.unsafeGetTensorImpl()->set_sizes_contiguous({size});
}

}  // namespace

Index true_positions(CheckedCall& call, const Tensor& table, const Index& mask) {
  if (call.device.is_cpu()) return Index(at::nonzero(mask.reshape({-1})).squeeze(1));
  Index positions = room_for_positions(call, mask);
  if (mask.numel() == 0) return positions;
  TORCH_CHECK(
      !call.device.is_capturing(),
      "a mask cannot select elements in a CUDA graph capture, since the host "
      "would have to wait for their number\n  ",
      describe_call({call.name(), call.device.id(), Subject::of(table), {}, CallSite::here()}),
      "\n  hint: keep the shape fixed with torch.where or masked_fill, or take the "
      "indices from mask.nonzero() before the capture.");
  auto* device_count = call.device.scratch<int64_t>(1);
  scan(call, mask, positions, device_count);
  int64_t count = 0;
  if (mask.on_host.defined()) {
    count = at::count_nonzero(mask.on_host).item<int64_t>();
  } else {
    c10::cuda::memcpy_and_sync(&count, device_count, sizeof(count), cudaMemcpyDeviceToHost,
                               call.device.stream());
  }
  poll();
  shorten(positions, count);
  return positions;
}

PaddedPositions padded_true_positions(CheckedCall& call, const Tensor& mask, int64_t room) {
  PaddedPositions result{room_for_positions(call, mask),
                         Index(call.device.allocate({}, at::kLong))};
  room = std::min(room, mask.numel());
  call.device.fill_bytes(mutable_bytes_of(result.positions), 0xFF,
                         room * result.positions.element_size());
  scan(call, mask, result.positions, result.count.mutable_data_ptr<int64_t>());
  shorten(result.positions, room);
  return result;
}

void add_positions(CheckedCall& call, Selection& selection, int64_t first, int64_t last,
                   Index positions, int64_t end_axis) {
  const int64_t size = c10::multiply_integers(selection.table.sizes().slice(first, last - first));
  add_flat_list(call, selection, first, last,
                {std::move(positions), {first, size}, 0, end_axis, /*trusted=*/true});
}

}  // namespace surefoot::backend
