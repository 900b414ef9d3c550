#pragma once

#include <functional>
#include <new>

#include <spool/autograd/op_name.hpp>
#include <spool/tensor/tensor.hpp>

/// The machinery behind `record`.
namespace spool::detail {

class Accumulator;
struct Entry;

void accumulate(Accumulator& total, Tensor&& gradient);
inline void accumulate(Accumulator& total, const Tensor& gradient) {
  accumulate(total, Tensor(gradient));
}

/// `dy`, for a built-in backward function that can reuse it.
struct Upstream {
  Tensor& dy;
  /// Nothing reads it after this function.
  bool is_spare;

  Tensor take() const { return is_spare ? std::move(dy) : Tensor(dy); }
};

/// One input's backward function, stored inside its op's entry.
class Closure {
 public:
  virtual ~Closure() = default;
  virtual void apply(Upstream dy, const Tensor& y, Accumulator& total) const = 0;
};

template <class F, class... Result>
concept TakesGradient = std::invocable<const F&, const Tensor&, Result...> ||
                        std::invocable<const F&, Upstream, Result...>;

template <class F>
constexpr bool takes_result = TakesGradient<F, const Tensor&>;

template <class F>
class ClosureOf final : public Closure {
 public:
  static_assert(takes_result<F> || TakesGradient<F>,
                "a backward function takes (const Tensor& dy) or (const Tensor& dy, const Tensor& "
                "y), and is not mutable");

  template <class Given>
  ClosureOf(std::in_place_t /*tag*/, Given&& function) : function_(std::forward<Given>(function)) {}

  void apply(Upstream dy, const Tensor& y, Accumulator& total) const override {
    if constexpr (takes_result<F>) {
      accumulate(total, call(dy, y));
    } else {
      accumulate(total, call(dy));
    }
  }

 private:
  template <class... Result>
  decltype(auto) call(Upstream upstream, const Result&... y) const {
    if constexpr (std::invocable<const F&, const Tensor&, const Result&...>) {
      return function_(std::as_const(upstream.dy), y...);
    } else {
      return function_(upstream, y...);
    }
  }

  [[no_unique_address]] F function_;
};

/// With room to align it.
template <class F>
constexpr std::size_t closure_bytes =
    sizeof(ClosureOf<F>) + alignof(ClosureOf<F>) - alignof(Closure);

/// From an op's entry to that of one of its inputs.
struct Edge {
  Entry& input() const { return *target; }

  Entry* target;
  /// Null in a joint op, and in its outputs.
  Closure* closure;
  /// Which of the op's inputs this is, or which of a joint op's outputs.
  std::int32_t position;
  /// The closure's destructor has work to do.
  bool has_captures;
  /// It is one of the target's owners, until a sweep takes that over.
  bool owns_target;
  /// The input was a value that its Parameter no longer had.
  bool is_stale;
  /// The backward function holds a copy of the op's result, which has no history.
  bool captures_result;
};

/// Whether `function` holds `array`, as a copy of it then does too.
template <class F>
[[gnu::noinline, gnu::cold]] bool holds(const F& function, const Array& array) {
  const std::int32_t owners = array.owners;
  [[maybe_unused]] const F copy(function);  // NOLINT(performance-unnecessary-copy-initialization)
  return array.owners > owners;
}

using Inputs = std::span<const Tensor* const>;

template <std::size_t Count>
using InputsOf =
    std::span<const Tensor* const, Count == 1 || Count == 2 ? Count : std::dynamic_extent>;

/// Puts `value` on the tape, if any input is tracked. `add` is then called once for each input.
class Recording {
 public:
  /// It is compiled for one input, for two, and for any number.
  template <std::size_t Count>
  Recording(const OpName& op, Tensor& value, std::span<const Tensor* const, Count> inputs,
            std::size_t bytes, bool keeps_result);

  template <class Given>
  void add(const Tensor& input, Given&& backward) {
    using F = std::decay_t<Given>;
    if (edge_ == nullptr || !input.tracked()) return;
    if constexpr (alignof(F) > alignof(Closure))
      free_ += -reinterpret_cast<std::uintptr_t>(free_) % alignof(F);
    if constexpr (std::is_copy_constructible_v<F> && !std::is_trivially_destructible_v<F> &&
                  !takes_result<F>) {
      if (shared_result_ != nullptr) edge_->captures_result = holds(backward, *shared_result_);
    }
    edge_->closure = new (free_) ClosureOf<F>(std::in_place, std::forward<Given>(backward));
    edge_++->has_captures = !std::is_trivially_destructible_v<F>;
    free_ += sizeof(ClosureOf<F>);
  }

 private:
  Edge* edge_ = nullptr;
  std::byte* free_ = nullptr;
  /// The value of a user's op, if a backward function may have captured it.
  const Array* shared_result_ = nullptr;
};

/// What `wrt` returns. It refers to its arguments, so it goes straight into `record`.
template <class F>
struct Wrt {
  const Tensor& input;
  F&& backward;
};

/// `value`, such that a gradient which reaches it on the way to `inputs` is an error about the
/// backward of `op`. `reason` is a literal.
Tensor without_derivative(Tensor value, TensorList inputs, const OpName& op, const char* reason);

}  // namespace spool::detail
