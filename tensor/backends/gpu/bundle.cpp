#include <algorithm>

#include <spool/tensor/backends/gpu/bundle.hpp>

namespace spool::detail::gpu {
namespace {

/// Longer kernels would take long to compile, and seldom recur.
constexpr std::size_t most_calls = 24;

}  // namespace

// With this room, `add` cannot fail half-way.
Bundle::Bundle(std::size_t most_arguments) : most_arguments_(most_arguments) {
  routines_.reserve(most_calls);
  parts_.reserve(most_calls);
  arguments_.reserve(most_arguments);
  accesses_.reserve(most_arguments);
}

bool Bundle::has_room_for(const Call& call) const {
  if (is_closed_ || parts_.size() == most_calls ||
      arguments_.size() + call.arguments.size() > most_arguments_)
    return false;
  const Access* next = accesses_.data();
  for (const Part& part : parts_) {
    const std::span earlier(std::exchange(next, next + part.accesses), part.accesses);
    if (part.groups == 1 && call.groups == 1) continue;
    for (const Access& a : earlier) {
      for (const Access& b : call.accesses) {
        if (a.memory == b.memory && (a.writes || b.writes) &&
            !(a.in_order && a.in_order == b.in_order))
          return false;
      }
    }
  }
  return true;
}

void Bundle::add(const Routine& routine, const Call& call) {
  routines_.push_back(&routine);
  parts_.push_back({call.arguments.size(), call.accesses.size(), call.groups});
  arguments_.insert(arguments_.end(), call.arguments.begin(), call.arguments.end());
  accesses_.insert(accesses_.end(), call.accesses.begin(), call.accesses.end());
}

bool Bundle::uses(const Memory& memory) const {
  return std::ranges::count(accesses_, &memory, &Access::memory) > 0;
}

Call Bundle::front(std::size_t count) const {
  Part all{};
  for (const Part& part : std::span(parts_).first(count)) {
    all = {all.arguments + part.arguments, all.accesses + part.accesses,
           std::max(all.groups, part.groups)};
  }
  return {std::span(arguments_).first(all.arguments), std::span(accesses_).first(all.accesses),
          all.groups};
}

void Bundle::pop(std::size_t count) {
  const auto drop = [](auto& items, std::size_t dropped) {
    items.erase(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(dropped));
  };
  const Call done = front(count);
  drop(arguments_, done.arguments.size());
  drop(accesses_, done.accesses.size());
  drop(routines_, count);
  drop(parts_, count);
  if (parts_.empty()) is_closed_ = false;
}

}  // namespace spool::detail::gpu
