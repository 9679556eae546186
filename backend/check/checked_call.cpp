#include "backend/check/checked_call.h"

#include "backend/core/key.h"
#include "kernels/faults/check_pass.h"
#include "kernels/faults/report_pass.h"

namespace surefoot::backend {

CallChecks::CallChecks(const char* op, const CallDevice& device) : op_(op), device_(device) {
  if (!device.is_cpu()) poll();
}

CallChecks::~CallChecks() {
  try {
    run_report_pass();  // the body has thrown, with kernels perhaps in flight
  } catch (const std::exception& error) {
    TORCH_WARN("Surefoot lost the report of an index check: ", error.what());
  }
}

kernels::FaultSlot CallChecks::open(const IndexCheck& check) {
  close();
  if (!check.check_on_host(op_, device_.id())) return {};
  std::unique_ptr<LongLists> long_lists;
  if (check.lists().entries() > device_.tuning().check_max_entries_per_warp) {
    constexpr int64_t kBytes = kernels::kReportBlocks * sizeof(kernels::FaultReport);
    long_lists =
        std::make_unique<LongLists>(LongLists{check, device_.allocate({kBytes}, at::kByte)});
  }
  open(check.call_info(op_, device_.id()));
  long_lists_ = std::move(long_lists);
  return slot();
}

kernels::FaultSlot CallChecks::open(CallInfo&& call) {
  close();
  return lease_.emplace(std::move(call), device_.stream(), is_recorded_).slot();
}

kernels::FaultSlot CallChecks::open_gating(CallInfo&& call) {
  const kernels::FaultSlot slot = open(std::move(call));
  if (lease_) lease_->clear_flag_on_replay();
  return slot;
}

kernels::FaultSlot CallChecks::open_gating(const IndexCheck& check) {
  open(check);
  if (lease_) lease_->clear_flag_on_replay();
  return slot();
}

kernels::FaultSlot CallChecks::run_pass(const IndexCheck& check) {
  if (open_gating(check).flags != nullptr) {
    C10_CUDA_CHECK(check_indices(check.lists(), slot(), device_.limits(), device_.stream()));
  }
  return slot();
}

kernels::FaultSlot CallChecks::slot() const {
  kernels::FaultSlot slot = lease_ ? lease_->slot() : kernels::FaultSlot{};
  slot.has_report_pass = long_lists_ != nullptr;
  return slot;
}

void CallChecks::explain_failure() const {
  for (const IndexCheck& check : unchecked_) check.check_on_host(op_, device_.id());
}

void CallChecks::run_report_pass() const {
  if (long_lists_ == nullptr || slot().flags == nullptr) return;
  auto* tallies = static_cast<kernels::FaultReport*>(long_lists_->tallies.mutable_data_ptr());
  device_.launch(kernels::ReportPass{long_lists_->check.lists(), slot(), tallies});
}

void CallChecks::wait() {
  run_report_pass();
  if (lease_) lease_->wait_and_raise();
}

void CallChecks::close() {
  if (!lease_) return;
  run_report_pass();
  long_lists_.reset();
  if (current_setting() != Setting::kDeferred) lease_->wait_and_raise();
  lease_->defer();
  lease_.reset();
}

}  // namespace surefoot::backend
