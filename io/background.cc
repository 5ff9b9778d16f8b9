#include "io/background.h"

#include "tensor/errors.h"

namespace warmstore {

absl::Status Background::Start(std::function<absl::Status()> job) {
  WS_RETURN_IF_ERROR(Wait());
  try {
    if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Background::Work, this));
  } catch (const std::system_error& error) {
    return status_ = ResourceExhausted("cannot start a thread: {}", error.what());
  }
  {
    const std::lock_guard lock(mutex_);
    job_ = std::move(job);
  }
  changed_.notify_all();
  return absl::OkStatus();
}

absl::Status Background::Wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !job_; });
  return status_;
}

void Background::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return job_ != nullptr; })) {
    lock.unlock();
    const absl::Status status = job_();
    lock.lock();
    status_ = status;
    job_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace warmstore
