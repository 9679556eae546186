#include "backend/check/device_mix.h"

#include <ATen/ops/zeros.h>
#include <c10/util/Synchronized.h>

#include <string>
#include <unordered_set>

#include "backend/core/call_device.h"
#include "backend/faults/delivery/owner.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

void warn_device_mix(const char* op, c10::Device home, c10::Device origin) {
  if (in_backward_pass()) return;  // the forward pass has warned, at a line that the user can edit

  static c10::Synchronized<std::unordered_set<std::string>> warned;
  const SourceLine line = user_lines().innermost;
  std::string site = c10::str(line.file(), ':', line.number, ' ', op);
  if (warned.withLock([&](const auto& sites) { return sites.contains(site); })) return;
  warn_of_device_mix(c10::str(op, ": the indexed tensor is on ", home, " but its index is on ",
                              origin, ". The index was copied to ", home,
                              ", where the result is. Move it yourself to save a copy per call."),
                     line);
  // Not before: a filter that raises must raise every time.
  warned.withLock([&](auto& sites) { sites.insert(std::move(site)); });
}

// The dispatcher resolves these in a tensor argument, but not in a list of subscripts. A wrapper
// subclass gets here from TorchScript, and is unwrapped by the op that stock would call on it.
at::Tensor plain(const ArgumentName& name, at::Tensor index) {
  if (index.key_set().has(c10::DispatchKey::Python)) index = index.reshape(index.sizes());
  if (index._is_zerotensor()) return at::zeros(index.sizes(), index.options());
  require_storage(name, index);
  return index.is_neg() ? index.resolve_neg() : index;
}

Index moved_to(c10::Device home, at::Tensor index) {
  if (index.device() == home) return Index(std::move(index));
  if (!index.is_cpu()) return Index(index.to(home));
  // A replay reads pinned memory again, so what it holds now says nothing.
  const bool is_pinned = index.is_pinned();
  if (CallDevice(home).is_capturing()) return Index(index.to(home, index.scalar_type(), is_pinned));
  // CUDA has read pageable memory by the time that the copy returns, so it needs no wait.
  if (is_pinned) index = index.clone();
  Index moved(index.to(home, index.scalar_type(), /*non_blocking=*/true));
  moved.on_host = std::move(index);
  return moved;
}

}  // namespace

Index localize(const ArgumentName& name, c10::Device home, const at::Tensor& index) {
  if (!index.defined()) return {};
  if (index.device() != home) warn_device_mix(name.op(), home, index.device());
  return moved_to(home, plain(name, index));
}

Indices localize(const ArgumentName& name, c10::Device home,
                 const c10::List<std::optional<at::Tensor>>& indices) {
  Indices result;
  for (size_t i = 0; i < indices.size(); ++i) {
    const at::Tensor index = indices.get(i).value_or(at::Tensor());
    const bool is_legal = index.defined() && index.is_cpu();
    result.push_back(is_legal ? moved_to(home, plain(name, index)) : localize(name, home, index));
  }
  return result;
}

}  // namespace surefoot::backend
