#include "backend/check/index_check.h"

#include "backend/check/entries.h"
#include "backend/core/tensors.h"

namespace surefoot::backend {
namespace {

using kernels::IndexList;
using kernels::IndexType;

IndexType index_type_of(const Tensor& index) {
  switch (index.scalar_type()) {
    case at::kLong:
      return IndexType::kInt64;
    case at::kInt:
      return IndexType::kInt32;
    case at::kByte:
      return IndexType::kUInt8;
    default:
      // Stock lets an empty index have any type.
      TORCH_INTERNAL_ASSERT(index.scalar_type() == at::kBool || index.numel() == 0);
      return IndexType::kMask;
  }
}

// Nearly every list is good. An entry outside the range sets the sign of one of two differences,
// which the compiler vectorizes even where there is no 64-bit comparison.
template <class T>
bool all_in_range(const IndexList& list) {
  const auto* values = reinterpret_cast<const T*>(list.data);
  const uint64_t wrap = list.wrap;
  const uint64_t last = list.bound - 1;
  uint64_t signs = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < list.entries; ++i) {
    const uint64_t value = int64_t{values[i]};
    signs |= (value + wrap) | (last - value);
  }
  return static_cast<int64_t>(signs) >= 0;
}

bool is_plainly_good(const IndexList& list) {
  if (list.rank != 1 || list.strides[0] != 1 || list.ascending) return false;
  if (list.type == IndexType::kInt64) return all_in_range<int64_t>(list);
  return list.type == IndexType::kInt32 && all_in_range<int32_t>(list);
}

}  // namespace

IndexList list_of(const Tensor& index, const Bounds& bounds) {
  IndexList list{distinct_entries(index)};
  list.data = bytes_of(index);
  list.type = index_type_of(index);
  const bool includes_size = bounds.role == Role::kOffset || bounds.role == Role::kMaskCount;
  list.bound = includes_size ? bounds.size / bounds.row_elements + 1 : bounds.size;
  list.wrap = bounds.negatives == Negatives::kWrap ? bounds.size : 0;
  list.ignores = bounds.ignored.has_value();
  list.ignored = bounds.ignored.value_or(0);
  list.ascending = bounds.role == Role::kOffset;
  return list;
}

Tensor IndexCheck::add(const Index& index, const Bounds& bounds, bool trusted) {
  is_trusted_ &= trusted;
  TORCH_INTERNAL_ASSERT(lists_.count < kernels::kMaxIndexLists);
  Index kept(describable(index));
  if (index.on_host.defined()) kept.on_host = describable(index.on_host);
  if (index.is_cpu()) kept.on_host = kept;

  IndexList& list = lists_.lists[lists_.count] = list_of(kept, bounds);
  list.id = lists_.count++;
  // A bad label is ignored, and so is an index whose stand-in would be the padding row.
  list.bad_is_zero =
      !trusted && list.bound > 0 && bounds.role != Role::kLabel && bounds.ignored != 0;
  entries_.push_back({std::move(kept), bounds});
  return entries_.back().index;
}

bool IndexCheck::check_on_host(const char* op, c10::Device device) const {
  bool any_on_device = false;
  for (int i = 0; i < lists_.count; ++i) {
    const auto& [index, bounds] = entries_[i];
    if (!index.on_host.defined()) {
      any_on_device |= lists_[i].entries != 0;
      continue;
    }
    IndexList list = list_of(index.on_host, bounds);
    list.id = i;
    if (is_plainly_good(list)) continue;
    kernels::FaultReport report = empty_tally(list);
    add_to_tally(list, 0, list.entries, 1, report);
    if (report.count == 0) continue;
    report.fingerprint = fingerprint_of(list, 0, 1);
    CallInfo call = call_info(op, device);
    call.lists[i].sizes = distinct_sizes(index.on_host);
    call.site = CallSite::here();
    raise(describe(call, report));
  }
  return any_on_device;
}

CallInfo IndexCheck::call_info(const char* op, c10::Device device) const {
  CallInfo call{op, device, subject_};
  for (const Entry& entry : entries_) {
    call.lists.push_back({entry.bounds, distinct_sizes(entry.index)});
  }
  return call;
}

}  // namespace surefoot::backend
