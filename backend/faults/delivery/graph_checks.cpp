#include "backend/faults/delivery/graph_checks.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>

#include "backend/core/call_device.h"
#include "kernels/common/runtime.h"

namespace surefoot::backend {
namespace {

bool is_for(const OwnerFilter& is_due, const FailedCheck& failure) {
  return failure.owner.thread == 0 || is_due(failure.owner);
}

}  // namespace

std::optional<Capture> capture_of(cudaStream_t stream) {
  if (!is_capturing(stream)) return std::nullopt;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  Capture capture{stream};
  C10_CUDA_CHECK(kernels::get_capture_info(stream, &status, &capture.id, &capture.graph));
  return status == cudaStreamCaptureStatusActive ? std::optional(capture) : std::nullopt;
}

GraphChecks::GraphChecks(SlotPool& pool, const Capture& capture, c10::DeviceIndex device)
    : pool_(pool), device_(device) {
  // Only torch's own streams, whose ids are odd, are sure to be there when this asks again.
  if (c10::cuda::getCurrentCUDAStream(device).id() % 2 != 0) capture_ = capture;
  // CUDA calls this from a thread of its own, once the graph, its executables and their launches
  // are all gone. It may not call CUDA.
  const cudaHostFn_t on_destroy = [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; };
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  cudaUserObject_t object = nullptr;
  C10_CUDA_CHECK(
      cudaUserObjectCreate(&object, &is_destroyed_, on_destroy, 1, cudaUserObjectNoDestructorSync));
  C10_CUDA_CHECK(cudaGraphRetainUserObject(capture.graph, object, 1, cudaGraphUserObjectMove));
}

bool GraphChecks::is_being_captured(c10::DeviceIndex device) {
  const std::lock_guard lock(mutex_);
  if (device != device_ || !capture_) return false;
  const std::optional<Capture> now = capture_of(capture_->stream);
  if (!now || now->id != capture_->id) capture_.reset();
  return capture_.has_value();
}

void GraphChecks::add(SlotRecord& record) {
  const std::lock_guard lock(mutex_);
  records_.push_back(&record);
}

bool GraphChecks::track(c10::DeviceIndex device) {
  const std::lock_guard lock(mutex_);
  is_tracked_ = device == device_ && !records_.empty() && records_.front()->device == device;
  return is_tracked_;
}

void GraphChecks::begin_replay(const Owner& owner, uint64_t serial) {
  std::unique_lock lock(mutex_);
  if (records_.empty()) return;
  if (replays_ && replays_->owner != owner) {
    const c10::cuda::CUDAGuard on_device(device_);
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    cudaEvent_t event = replayed();
    lock.unlock();
    if (!has_happened(event)) C10_CUDA_CHECK(cudaEventSynchronize(event));
    lock.lock();
    close_replays();
  }
  if (!replays_) replays_ = {owner, serial};
  replays_->is_launching = true;
}

void GraphChecks::end_replay() {
  const std::lock_guard lock(mutex_);
  if (!replays_) return;
  replays_->is_launching = false;
  const c10::cuda::CUDAGuard on_device(device_);
  C10_CUDA_CHECK(cudaEventRecord(replayed(), c10::cuda::getCurrentCUDAStream(device_)));
}

bool GraphChecks::has_report(const OwnerFilter& is_due) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(set_aside_, std::bind_front(is_for, std::cref(is_due))) ||
         ((!replays_ || is_due(replays_->owner)) && is_raised());
}

void GraphChecks::list_waits(const OwnerFilter& is_due, bool seeks_anonymous, Waits& waits) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::any_of(set_aside_, std::bind_front(is_for, std::cref(is_due)))) {
    waits.try_emplace(device_);
  }
  if (records_.empty()) return;
  if (replays_) {
    if (is_due(replays_->owner)) waits[device_].push_back(replayed());
  } else if ((seeks_anonymous && !is_tracked_ && !is_destroyed_) ||
             (pool_.is_process_flag_set() && is_raised())) {
    waits[device_].push_back(nullptr);
  }
}

void GraphChecks::collect(const OwnerFilter& is_due, c10::DeviceIndex device,
                          std::vector<FailedCheck>& failures) {
  if (device != device_) return;
  const std::lock_guard lock(mutex_);
  const bool can_close =
      replays_ ? is_due(replays_->owner) && !replays_->is_launching && has_happened(replayed())
               : !is_tracked_ || pool_.is_process_flag_set();
  if (can_close) close_replays();
  hand_over(is_due, failures);
}

void GraphChecks::salvage(const OwnerFilter& is_due, std::vector<FailedCheck>& failures) {
  const std::lock_guard lock(mutex_);
  for (const SlotRecord* record : records_) {
    if (!record->is_raised()) continue;
    set_aside(*record);
    record->lower();
  }
  hand_over(is_due, failures);
}

bool GraphChecks::is_finished() {
  if (!is_destroyed_) return false;
  std::unique_lock lock(mutex_);
  close_replays();
  const std::vector<SlotRecord*> records = std::exchange(records_, {});
  const bool has_failed = has_failed_;
  const bool is_collected = set_aside_.empty();
  lock.unlock();
  for (SlotRecord* record : records) {
    if (has_failed) pool_.reset(*record);
    pool_.give_back(*record);
  }
  return is_collected;
}

bool GraphChecks::is_raised() const {
  return std::ranges::any_of(records_, &SlotRecord::is_raised);
}

void GraphChecks::set_aside(const SlotRecord& record) {
  has_failed_ = true;
  const Replays replays = replays_.value_or(Replays{});
  set_aside_.push_back(
      {replays.owner, record.call, *record.slot.report, replays.serial, /*is_replay=*/true});
}

void GraphChecks::close_replays() {
  for (SlotRecord* record : records_) {
    if (!record->is_raised()) continue;
    set_aside(*record);
    pool_.reset_captured(*record);
  }
  replays_.reset();
}

void GraphChecks::hand_over(const OwnerFilter& is_due, std::vector<FailedCheck>& failures) {
  const auto is_wanted = std::bind_front(is_for, std::cref(is_due));
  std::ranges::copy_if(set_aside_, std::back_inserter(failures), is_wanted);
  std::erase_if(set_aside_, is_wanted);
}

}  // namespace surefoot::backend
