#include "backend/faults/message/stock_error.h"

#include <string_view>

namespace surefoot::backend {
namespace {

constexpr const char* kOutOfRangeInSelf = "index out of range in self";

StockError index_error(std::string sentence) { return {std::move(sentence), true}; }

std::string out_of_bounds(const Fault& fault) {
  return c10::str("index ", fault.value, " is out of bounds for dimension ", fault.dim,
                  " with size ", fault.size);
}

StockError bag_error(const Bounds& bounds, const Fault& fault) {
  if (bounds.role != Role::kOffset) {  // by the type, the mode and the layout
    return {c10::str(
        "Index ", fault.position.back(), " of input takes value ", fault.value,
        " which is not in the valid range [0, ", fault.size,
        "); or: ", "embedding_bag: Expected idx >= 0 && idx < num_embeddings but found idx to be ",
        fault.value)};
  }
  if (fault.position.back() == 0) {
    return {c10::str("offsets[0] has to be 0, i.e., the first sequence in the mini-batch has to ",
                     "start from position 0. However, got ", fault.value)};
  }
  if (fault.value < 0) return index_error(kOutOfRangeInSelf);
  if (fault.value <= fault.size) return {};
  return {c10::str("offsets[-1] can not be greater than input's length ", fault.size,
                   " but got offsets[-1] of ", fault.value)};
}

}  // namespace

StockError stock_error_of(const CallInfo& call, const Bounds& bounds, const Fault& fault) {
  std::string_view op = call.op;
  if (!op.starts_with("aten::")) return {};
  op.remove_prefix(op.find_first_not_of('_', op.rfind(':') + 1));
  if (op.ends_with('_')) op.remove_suffix(1);
  if (fault.size == 0) {  // which stock sees on the host, whatever the device
    if (op == "index" || op.starts_with("index_put"))
      return index_error("index is out of bounds for dimension with size 0");
    if (op == "take") return index_error("take(): tried to take from an empty tensor");
    if (op == "put") return index_error("put_(): Tried to put elements into an empty tensor");
  }
  if (!call.device.is_cpu()) return {};
  const auto rank = static_cast<int64_t>(call.subject.sizes.size());

  // For x[:, i] stock's sentence gives the index's number for the dimension's. Ours is right.
  if (op == "index" || op.starts_with("index_put") || op == "index_fill")
    return index_error(out_of_bounds(fault));
  if (op == "index_copy") return index_error("index_copy_(): " + out_of_bounds(fault));
  if (op == "index_select" && fault.dim == 1) {
    return {c10::str("INDICES element is out of DATA bounds, id=", fault.value,
                     " axis_dim=", fault.size)};
  }
  if (op == "index_add") {  // which may go by way of scatter_add, whose words are our headline
    return {kOutOfRangeInSelf, rank < 2 || (fault.dim != 0 && fault.dim != rank - 1)};
  }
  if (op == "index_select" || op == "index_reduce" || op == "embedding") {
    return index_error(kOutOfRangeInSelf);
  }
  if (op == "gather" || op == "take_along_dim" || op.starts_with("scatter")) {
    return {out_of_bounds(fault)};
  }
  if (op == "take" || op == "put") {
    return index_error(c10::str("out of range: tried to access index ", fault.value,
                                " on a tensor of ", fault.size, " elements."));
  }
  if (op == "embedding_renorm") {
    return index_error(c10::str("select(): index ", fault.value,
                                " out of range for tensor of size ",
                                c10::IntArrayRef(call.subject.sizes), " at dimension 0"));
  }
  if (op.starts_with("embedding_bag")) return bag_error(bounds, fault);
  if (op.starts_with("nll_loss")) {
    return index_error(c10::str("Target ", fault.value, " is out of bounds."));
  }
  if (op == "one_hot") {
    return {fault.value < 0 ? "Class values must be non-negative."
                            : "Class values must be smaller than num_classes."};
  }
  if (op.starts_with("multi_margin")) return {"target out of range"};
  if (op.starts_with("multilabel_margin")) return {"argument #2 'target' is out of range"};
  if (op.starts_with("max_unpool")) return {c10::str("Found an invalid max index: ", fault.value)};
  if (op == "masked_scatter") return {"Number of elements of source < number of ones in mask"};
  return {};
}

}  // namespace surefoot::backend
