#include "backend/check/checked_call.h"

#include "backend/core/copy.h"
#include "backend/faults/foreign/dead_context.h"
#include "backend/faults/site/observer.h"
#include "kernels/faults/report_pass.h"

namespace surefoot::backend {
namespace {

// Unmeasured. Copying this much takes an H100 about as long as a wait for a short queue does. A
// larger copy, as of an embedding table, might also not fit.
constexpr size_t kMaxBackupBytes = size_t{32} << 20;

}  // namespace

CheckedCall::CheckedCall(Op& op, Form form, c10::Device home, std::span<const Tensor* const> given)
    : Call(op, form, home, given) {
  if (!device.is_cpu()) poll();
}

CheckedCall::~CheckedCall() {
  try {
    run_report_pass();  // the body has thrown, with kernels perhaps in flight
  } catch (const std::exception& error) {
    if (!report_dead_context()) {
      TORCH_WARN("Surefoot lost the report of an index check: ", error.what());
    }
  }
  if (std::uncaught_exceptions() != 0 && !device.is_cpu()) {
    watch_device(device.id().index());
    report_dead_context();
  }
}

kernels::FaultSlot CheckedCall::open(CallInfo&& lists, bool gates) {
  if (!lease_) {
    lease_.emplace(std::move(lists), device.stream());
    if (gates) lease_->clear_flag_on_replay();
    return slot();
  }
  auto& all = lease_->call().lists;
  run_report_pass();
  kernels::FaultSlot later = slot();
  later.first_list = all.size();
  all.append(lists.lists);
  return later;
}

kernels::FaultSlot CheckedCall::open(const IndexCheck& check, bool gates) {
  if (!check.check_on_host(name(), device.id())) return {};
  const bool is_long = check.lists().entries() > device.tuning().check_max_entries_per_warp;
  constexpr int64_t kTallyBytes = kernels::kReportBlocks * sizeof(kernels::FaultReport);
  const Tensor tallies = is_long ? device.allocate({kTallyBytes}, at::kByte) : Tensor();
  kernels::FaultSlot slot = open(check.call_info(name(), device.id()), gates);
  slot.has_report_pass = is_long;
  if (is_long) long_lists_ = std::make_unique<LongLists>(LongLists{check, slot, tallies});
  return slot;
}

void CheckedCall::finish() {
  count();
  close();
}

void CheckedCall::count() {
  const bool is_trial = are_calls_observed.load(std::memory_order_relaxed) &&
                        note_finished(*this, lease_.has_value());
  if (device.is_cpu() || route() == Route::kDeclined || is_trial) return;
  (route() == Route::kStock ? op.stock : op.ours).fetch_add(1, std::memory_order_relaxed);
}

void CheckedCall::before_stock() {
  count();
  if (!lease_) return;
  if (outputs.form() != Form::kFunctional) {
    if (outputs[0].nbytes() > std::max(kMaxBackupBytes, copied_bytes)) always_wait();
    for (int i = 0; i < CallOutputs::kMaxOutputs && outputs[i].defined() && !waits(); ++i) {
      // A view, since stock may resize the tensor itself. It refuses one that is elsewhere.
      if (outputs[i].device() != device.id()) continue;
      backups_.emplace_back(outputs[i].detach(), snapshot(*this, outputs[i]));
    }
  }
  // Now if possible, so that stock's own waits for the device can raise the fault.
  if (waits() || (backups_.empty() && !is_mean_loss)) close();
}

void CheckedCall::after_stock(const Tensor& result) {
  if (!lease_) return;
  if (backups_.empty()) backups_.emplace_back(result.detach(), result.detach().nan_to_num());
  for (const auto& [target, backup] : backups_) {
    assign(*this, target, backup, {kernels::Gate::kUndo, slot()});
  }
  close();
}

void CheckedCall::run_report_pass() {
  const std::unique_ptr<LongLists> lists = std::move(long_lists_);
  if (lists == nullptr) return;
  auto* tallies = static_cast<kernels::FaultReport*>(lists->tallies.mutable_data_ptr());
  device.launch(kernels::ReportPass{lists->check.lists(), lists->slot, tallies});
}

void CheckedCall::close() {
  if (!lease_) return;
  SlotLease& lease = *lease_;
  run_report_pass();
  if (wants_wait()) lease.wait_and_raise();
  lease.defer();
  lease_.reset();
}

}  // namespace surefoot::backend
