#include "backend/arguments.h"

#include <mutex>
#include <string>
#include <unordered_set>

#include "backend/faults/call_site.h"
#include "backend/faults/python_bridge.h"

namespace surefoot::backend {
namespace {

class WarnedSites {
 public:
  bool contains(const std::string& site) {
    const std::lock_guard lock(mutex_);
    return sites_.contains(site);
  }

  void add(std::string site) {
    const std::lock_guard lock(mutex_);
    sites_.insert(std::move(site));
  }

 private:
  std::mutex mutex_;
  std::unordered_set<std::string> sites_;
};

void warn_device_mix(const char* op, c10::Device home, c10::Device origin) {
  if (in_backward_pass()) return;  // the forward pass has warned, at a line that the user can edit

  static WarnedSites warned;
  const SourceLine line = user_line();
  std::string site = c10::str(line.file(), ':', line.number, ' ', op);
  if (warned.contains(site)) return;
  warn_of_device_mix(c10::str(op, ": the indexed tensor is on ", home, " but its index is on ",
                              origin, ". The index was copied to ", home,
                              ", where the result is. Move it yourself to save a copy per call."),
                     line);
  warned.add(std::move(site));  // not before: a filter that raises must raise every time
}

Index moved_to(c10::Device home, const at::Tensor& index) {
  if (!index.defined() || index.device() == home) return Index(index);
  Index moved(index.to(home));
  if (index.is_cpu()) moved.on_host = index;
  return moved;
}

}  // namespace

Indices::operator c10::List<std::optional<at::Tensor>>() const {
  c10::List<std::optional<at::Tensor>> list;
  list.reserve(size());
  for (const at::Tensor& index : *this) {
    list.push_back(index.defined() ? std::optional(index) : std::nullopt);
  }
  return list;
}

Index localize(const char* op, c10::Device home, const at::Tensor& index) {
  if (index.defined() && index.device() != home) warn_device_mix(op, home, index.device());
  return moved_to(home, index);
}

Indices localize(const char* op, c10::Device home,
                 const c10::List<std::optional<at::Tensor>>& indices) {
  Indices result;
  for (size_t i = 0; i < indices.size(); ++i) {
    const at::Tensor index = indices.get(i).value_or(at::Tensor());
    const bool is_legal = !index.defined() || index.is_cpu();
    result.push_back(is_legal ? moved_to(home, index) : localize(op, home, index));
  }
  return result;
}

void throw_device_mismatch(const char* op, c10::Device home, c10::Device other) {
  TORCH_CHECK(false,
              "Expected all tensors to be on the same device, but found at least two devices, ",
              home, " and ", other, "! (in ", op,
              "; Surefoot moves indices between devices, but never data)");
}

}  // namespace surefoot::backend
