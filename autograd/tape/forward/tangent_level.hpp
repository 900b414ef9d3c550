#pragma once

#include <mutex>

#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/pool_map.hpp>

namespace spool::detail {

/// Thrown through the function of a `jvp`, when it sweeps ops that were left off the tape. It is no
/// `std::exception`, so that a handler of errors lets it by.
struct TapeWanted {};

/// One call of `jvp`. While it lives, each op that takes a tangent of this level gives its result
/// one at once, on whichever thread it runs. A later level has a higher number, and its tangents
/// are computed by ops that have tangents of the earlier ones.
class TangentLevel {
 public:
  /// Which ops with tangents stay on the tape. The others become carriers.
  enum class Taping : std::uint8_t {
    /// None do, even if they take a Parameter. Once the function tracks a tensor of its own, this
    /// gives way to `as_needed`. Such a level must be opened with all earlier ones hidden.
    dropped,
    /// Those do that have an input on the tape.
    as_needed,
    /// All do, since the tensors that the tangents start from are on the tape.
    complete,
  };

  /// `sources` are on the tape and may be shared, as Parameters are. So the level keeps their
  /// tangents, and not their entries. It refers to both lists.
  explicit TangentLevel(Taping taping, TensorList sources = {}, TensorList directions = {});
  TangentLevel(const TangentLevel&) = delete;
  TangentLevel& operator=(const TangentLevel&) = delete;
  ~TangentLevel();

  /// For an entry that no other thread has seen.
  void give(Entry& entry, Tensor tangent, std::int32_t output = 0);
  /// Takes `x` for a constant, whatever it came from.
  void hold_constant(const Tensor& x);
  /// Undefined if it is zero. Throws if some op on the way to `x` could not give one.
  Tensor tangent_of(const Tensor& x);
  /// Whether `TapeWanted` was thrown for this level.
  bool wants_tape() const { return wants_tape_; }

  /// Gives tangents to an op that has just been recorded, or to a joint one before its outputs are
  /// made. Returns false if nothing needs the entry.
  static bool push(Entry& op);
  /// Gives `to` the tangents that `from` has for one of its results.
  static void share(const Entry& from, std::int32_t output, Entry& to);

  /// On this thread, and not hidden.
  static bool is_any_open();
  /// Whether `x` has a tangent at an open level that is not hidden.
  static bool reaches(const Tensor& x);
  /// Something new is tracked, for which the ops from here on must stay on the tape.
  static void resume_taping();
  /// Throws `TapeWanted` if a sweep from `outputs` would miss ops.
  static void require_tape(TensorList outputs, const std::optional<TensorList>& targets);

 private:
  friend class HiddenTangents;

  /// Null if it has ended, or is hidden.
  static TangentLevel* find(std::uint64_t number);
  static TangentLevel* next_for(Entry& op, std::uint64_t after);
  const Tangent* held_by(const Entry& entry) const;
  const Tangent& find_along_tape(Entry& entry);
  void push_own(Entry& op, bool has_earlier_levels);
  Tangent& attach(Entry& entry, Tensor value, std::int32_t output);

  std::uint64_t number_;
  std::atomic<Taping> taping_;
  /// The entries numbered below this may have been left off the tape.
  std::atomic<std::uint64_t> dropped_until_{0};
  std::atomic<bool> wants_tape_{false};
  TensorList sources_, directions_;

  std::recursive_mutex mutex_;
  /// By their entries' numbers: those of the sources, and of what came from them unseen.
  pool::Map<std::uint64_t, Tangent> beside_entries_;
  /// A tangent that is on the tape may lead back to its own entry. So these lose theirs at the end.
  pool::Vector<Shared<Link>> to_clear_;
  TangentLevel* outer_ = recorder.tangent_level;
  Setting<TangentLevel*> installed_{recorder.tangent_level, this};
};

/// While it lives, this thread's ops ignore the levels that are open now, from the one numbered
/// `first` on.
class HiddenTangents {
 public:
  explicit HiddenTangents(std::uint64_t first = 0)
      : first_(first), end_(levels_made.load(std::memory_order_relaxed) + 1) {}

  static HiddenTangents unless(bool are_wanted) {
    return HiddenTangents(are_wanted ? UINT64_MAX : 0);
  }

  static bool hides(std::uint64_t level) {
    for (const HiddenTangents* each = recorder.hidden_tangents; each != nullptr;
         each = each->outer_) {
      if (level >= each->first_ && level < each->end_) return true;
    }
    return false;
  }

 private:
  friend class TangentLevel;
  static inline constinit std::atomic<std::uint64_t> levels_made{0};

  std::uint64_t first_, end_;
  const HiddenTangents* outer_ = recorder.hidden_tangents;
  Setting<const HiddenTangents*> installed_{recorder.hidden_tangents, this};
};

/// `x` as it leaves a level that has ended: untracked, if it only carried tangents of that level.
Tensor without_spent_tangents(const Tensor& x);

}  // namespace spool::detail
