#include "backend/copies/mapped_copy.h"

#include <algorithm>
#include <numeric>

#include "kernels/copies/launch.h"

namespace surefoot::backend {
namespace {

using kernels::copies::Copy;

void launch_copy(const CallDevice& device, Copy& copy) {
  if (auto halves = copy.split(device.tuning())) {
    launch_copy(device, halves->first);
    return launch_copy(device, halves->second);
  }
  copy.widen();
  if (const auto tiles = plan_transpose(copy, device.tuning())) return device.launch(*tiles);
  device.launch(plan_remap(copy));
}

}  // namespace

c10::DimVector strides_in(at::MemoryFormat format, at::IntArrayRef sizes) {
  if (format == at::MemoryFormat::Contiguous) return {};
  return c10::DimVector(format == at::MemoryFormat::ChannelsLast
                            ? c10::get_channels_last_strides_2d(sizes)
                            : c10::get_channels_last_strides_3d(sizes));
}

void copy_mapped(Call& call, const Tensor& target, const Tensor& source, const Mapping& mapping) {
  const at::IntArrayRef strides = target.strides();
  c10::DimVector order(strides.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::sort(order, {}, [&](int64_t d) { return strides[d]; });

  const int64_t element = source.element_size();
  Copy copy{.target = mutable_bytes_of(target),
            .source = bytes_of(source),
            .storage = storage_of(source),
            .word_bytes = static_cast<int>(element),
            .edge = mapping.edge,
            .filler = mapping.filler};
  for (const int64_t d : order) {
    copy.add({target.sizes()[d], source.strides()[d] * element, source.sizes()[d],
              mapping.leads.empty() ? 0 : mapping.leads[d]});
  }
  launch_copy(call.device, copy);
}

}  // namespace surefoot::backend
