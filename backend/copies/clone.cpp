#include "backend/copies/mapped_copy.h"
#include "backend/copies/ops.h"

namespace surefoot::backend {

void clone(Call& call, const Tensor& self, std::optional<at::MemoryFormat> memory_format) {
  const at::MemoryFormat format = memory_format.value_or(at::MemoryFormat::Preserve);
  const bool has_wrong_rank = (format == at::MemoryFormat::ChannelsLast && self.dim() != 4) ||
                              (format == at::MemoryFormat::ChannelsLast3d && self.dim() != 5);
  if (has_wrong_rank) return call.decline();
  if (call.prefers_stock()) return call.leave_to_stock();
  const c10::DimVector strides =
      format == at::MemoryFormat::Preserve ? dense_strides(self) : strides_in(format, self.sizes());
  copy_mapped(call, call.outputs.set(0, self.sizes(), strides, self.scalar_type()), self);
}

}  // namespace surefoot::backend
