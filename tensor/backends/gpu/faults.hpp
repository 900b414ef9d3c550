#pragma once

#include <map>
#include <mutex>

#include <spool/tensor/detail/vocabulary.hpp>

namespace spool::detail::gpu {

class Gpu;

/// Checks values without waiting for them. A thread's first bad one is noted on the device. It is
/// an error at that thread's next wait, and at that of any other which uses what it then computed.
class Faults {
 public:
  /// From `low` to `high`, or else `exempt`.
  struct Allowed {
    Scalar low, high, exempt = low;
  };
  /// What goes before and after the bad value, which is left out if nothing comes after it.
  struct Message {
    std::string before, after;
    DType dtype = DType::i64;

    bool operator==(const Message&) const = default;
  };
  /// One thread's checks since its last report.
  struct Checks;
  /// The first `count` of those, which a tensor was made after.
  struct PendingChecks {
    std::shared_ptr<Checks> checks;
    Size count = 0;
  };

  explicit Faults(Gpu& gpu) : gpu_(gpu) {}

  void check(const Tensor& x, const Allowed& allowed, std::string before, std::string after);
  /// For a tensor that this thread is making.
  PendingChecks pending_checks();
  /// This thread uses a tensor that was made in doubt.
  void share(const PendingChecks& pending_checks);
  /// Waits if this thread has checked or shared anything since its last report, and throws if that
  /// was bad.
  void report();

 private:
  struct Thread {
    std::shared_ptr<Checks> own;
    std::map<std::shared_ptr<Checks>, Size> shared;
  };

  Thread& this_thread();
  /// Empty if the first `count` passed.
  std::string verdict_on(const Checks& checks, Size count);

  Gpu& gpu_;
  /// A check makes tensors.
  std::recursive_mutex mutex_;
  /// By a token that lives as long as the thread.
  std::map<std::weak_ptr<void>, Thread, std::owner_less<>> threads_;
  Thread after_their_end_;
};

}  // namespace spool::detail::gpu
