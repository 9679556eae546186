// A call with its checks. They share one fault slot, whether Surefoot's kernels make them as they
// go, or a check runs in front of stock's.
#pragma once

#include <optional>
#include <vector>

#include "backend/check/index_check.h"
#include "backend/core/call.h"
#include "backend/core/key.h"
#include "backend/core/scoped.h"
#include "backend/faults/delivery/delivery.h"

namespace surefoot::backend {

class CheckedCall : public Call {
 public:
  // On CUDA, throws if one of the thread's earlier, deferred calls has reported.
  CheckedCall(Op& op, Form form, c10::Device home, std::span<const Tensor* const> given = {});
  ~CheckedCall();

  // Whether the call waits for its checks before it ends, and before stock's kernel runs.
  bool waits() const { return device.is_cpu() || (wants_wait() && !device.is_capturing()); }

  // Makes it wait in deferred mode too. A capture still cannot.
  void always_wait() { always_waits_ = true; }

  // Adds lists to the slot, and returns where their kernels report. `gates` says that a later
  // kernel will test the failure flag.
  kernels::FaultSlot open(CallInfo&& lists, bool gates);

  // The same, but it checks at once the lists that are on the host. If that leaves none, it returns
  // a default slot.
  kernels::FaultSlot open(const IndexCheck& check, bool gates);

  // The slot for a gate to test. A default one if no kernel checks anything.
  kernels::FaultSlot slot() const { return lease_ ? lease_->slot() : kernels::FaultSlot{}; }

  // For lists on the host that stock's kernel refuses if they are bad, with nothing written.
  void check_if_stock_fails(IndexCheck check) { unchecked_.push_back(std::move(check)); }

  // Ends a call that Surefoot has computed: counts it, and waits for its checks or defers them.
  void finish();

  // Ends any other call, by way of `run`, which returns stock's results. Unless the call waits, the
  // arguments are checked copies by now, and a write to the user's tensor is undone if one failed.
  template <class Run>
  decltype(auto) hand_over(Run run) {
    const auto scope = scoped(is_inside_stock, route() != Route::kDeclined);
    before_stock();
    try {
      decltype(auto) results = run();
      after_stock(first_of(results));
      return results;
    } catch (const c10::Error&) {
      for (const IndexCheck& check : unchecked_) check.check_on_host(name(), device.id());
      throw;
    }
  }

  Subject subject;            // for the checks of backend/check/checked_copy.h
  size_t copied_bytes = 0;    // by those
  bool is_mean_loss = false;  // of stock's, which must be 0 and not NaN if every label was bad

 private:
  // What the report pass needs. It keeps the lists alive.
  struct LongLists {
    IndexCheck check;
    kernels::FaultSlot slot;
    Tensor tallies;
  };

  static Tensor first_of(const Tensor& result) { return result; }
  template <class... Results>
  static Tensor first_of(const std::tuple<Results...>& all) {
    return std::get<0>(all);
  }

  bool wants_wait() const { return always_waits_ || waits_at_calls(); }
  void count();
  void before_stock();
  void after_stock(const Tensor& result);
  void run_report_pass();
  void close();

  bool always_waits_ = false;
  std::optional<SlotLease> lease_;
  std::unique_ptr<LongLists> long_lists_;
  std::vector<IndexCheck> unchecked_;
  std::vector<std::pair<Tensor, Tensor>> backups_;  // what stock writes to, and what it held
};

}  // namespace surefoot::backend
