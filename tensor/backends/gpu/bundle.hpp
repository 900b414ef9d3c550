#pragma once

#include <optional>

#include <spool/tensor/backends/gpu/driver.hpp>
#include <spool/tensor/backends/gpu/routine.hpp>

namespace spool::detail::gpu {

/// How a routine uses one operand's memory.
struct Access {
  /// Item `k` touches the element `start + k`, and no other.
  struct InOrder {
    Size start, item_bytes;

    bool operator==(const InOrder&) const = default;
  };

  const Memory* memory;
  bool writes;
  std::optional<InOrder> in_order;
};

/// One run of a routine.
struct Call {
  std::span<const Argument> arguments;
  std::span<const Access> accesses;
  Size groups;
};

/// Small calls that one kernel can make in turn, since launching each would take longer than
/// running it. Groups cannot wait for each other, so none may touch what another one writes.
class Bundle {
 public:
  /// A larger call gains nothing, and should not share its registers.
  static constexpr Size most_groups = 256;

  explicit Bundle(std::size_t most_arguments);

  /// Two calls may share what one of them writes if each has a single group, or if both take it in
  /// the same order, which gives each element to the same thread.
  bool has_room_for(const Call& call) const;
  void add(const Routine& routine, const Call& call);
  /// It has no room until its calls have been dropped.
  void close() { is_closed_ = !parts_.empty(); }
  bool uses(const Memory& memory) const;

  std::span<const Routine* const> routines() const { return routines_; }

  /// The first `count` calls, as one.
  Call front(std::size_t count) const;
  /// Drops those.
  void pop(std::size_t count);

 private:
  struct Part {
    std::size_t arguments, accesses;
    Size groups;
  };

  std::size_t most_arguments_;
  bool is_closed_ = false;
  std::vector<const Routine*> routines_;
  std::vector<Part> parts_;
  std::vector<Argument> arguments_;
  std::vector<Access> accesses_;
};

}  // namespace spool::detail::gpu
