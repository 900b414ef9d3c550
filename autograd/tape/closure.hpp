#pragma once

#include <array>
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

/// In place of a tangent rule: there is none, or the backward function serves as one, since the
/// op's Jacobian is symmetric. That of a pointwise op is diagonal.
struct NoTangentRule {};
struct SelfAdjoint {};
inline constexpr SelfAdjoint self_adjoint;

/// One input's backward function and tangent rule, stored inside its op's entry.
class Closure {
 public:
  virtual ~Closure() = default;
  virtual void apply(Upstream dy, const Tensor& y, Accumulator& total) const = 0;
  virtual bool has_tangent_rule() const = 0;
  /// Adds the input's share of the result's tangent. Returns false if there is no rule for that.
  virtual bool push(const Tensor& dx, const Tensor& y, Accumulator& total) const = 0;
};

template <class F, class... Result>
concept TakesGradient = std::invocable<const F&, const Tensor&, Result...> ||
                        std::invocable<const F&, Upstream, Result...>;

template <class F>
constexpr bool takes_result = TakesGradient<F, const Tensor&>;

template <class F, class T = NoTangentRule>
class ClosureOf final : public Closure {
 public:
  static_assert(takes_result<F> || TakesGradient<F>,
                "a backward function takes (const Tensor& dy) or (const Tensor& dy, const Tensor& "
                "y), and is not mutable");

  static_assert(takes_result<T> || TakesGradient<T> || std::same_as<T, NoTangentRule> ||
                    std::same_as<T, SelfAdjoint>,
                "a tangent rule takes (const Tensor& dx) or (const Tensor& dx, const Tensor& y), "
                "and is not mutable");

  template <class Given>
  ClosureOf(Given&& backward, T&& tangent)
      : backward_(std::forward<Given>(backward)), tangent_(std::move(tangent)) {}

  void apply(Upstream dy, const Tensor& y, Accumulator& total) const override {
    accumulate(total, call(backward_, dy, y));
  }

  bool push(const Tensor& dx, const Tensor& y, Accumulator& total) const override {
    // Only a spare one is ever changed.
    [[maybe_unused]] const Upstream given{const_cast<Tensor&>(dx), false};
    if constexpr (std::same_as<T, SelfAdjoint>) {
      apply(given, y, total);
    } else if constexpr (!std::same_as<T, NoTangentRule>) {
      accumulate(total, call(tangent_, given, y));
    }
    return has_tangent_rule();
  }

  bool has_tangent_rule() const override { return !std::same_as<T, NoTangentRule>; }

 private:
  template <class Rule, class... Result>
  static decltype(auto) call(const Rule& rule, Upstream upstream, const Result&... y) {
    if constexpr (!TakesGradient<Rule, const Result&...>) {
      return call(rule, upstream);
    } else if constexpr (std::invocable<const Rule&, const Tensor&, const Result&...>) {
      return rule(std::as_const(upstream.dy), y...);
    } else {
      return rule(upstream, y...);
    }
  }

  [[no_unique_address]] F backward_;
  [[no_unique_address]] T tangent_;
};

/// With room to align it.
template <class F, class T = NoTangentRule>
constexpr std::size_t closure_bytes =
    sizeof(ClosureOf<F, T>) + alignof(ClosureOf<F, T>) - alignof(Closure);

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

/// Puts `value` on the tape, if any input is tracked. `add` is then called once for each input, and
/// then `finish`.
class Recording {
 public:
  /// It is compiled for one input, for two, and for any number.
  template <std::size_t Count>
  Recording(const OpName& op, Tensor& value, std::span<const Tensor* const, Count> inputs,
            std::size_t bytes, bool keeps_result);

  template <class Given, class T>
  void add(const Tensor& input, Given&& backward, T tangent) {
    using F = std::decay_t<Given>;
    using Stored = ClosureOf<F, T>;
    if (edge_ == nullptr || !input.tracked()) return;
    if constexpr (alignof(Stored) > alignof(Closure))
      free_ += -reinterpret_cast<std::uintptr_t>(free_) % alignof(Stored);
    note_captures<F>(backward);
    note_captures<T>(tangent);
    edge_->closure = new (free_) Stored(std::forward<Given>(backward), std::move(tangent));
    edge_++->has_captures =
        !std::is_trivially_destructible_v<F> || !std::is_trivially_destructible_v<T>;
    free_ += sizeof(Stored);
  }

  /// Gives `value` its tangents if the inputs have any, and a guard if they are borrowed.
  void finish(Tensor& value) const {
    if (has_more_to_do_) [[unlikely]]
      finish_the_rest(value);
  }

 private:
  void finish_the_rest(Tensor& value) const;

  template <class Rule>
  void note_captures([[maybe_unused]] const Rule& rule) {
    if constexpr (std::is_copy_constructible_v<Rule> && !std::is_trivially_destructible_v<Rule> &&
                  !takes_result<Rule>) {
      if (shared_result_ != nullptr) edge_->captures_result |= holds(rule, *shared_result_);
    }
  }

  bool has_more_to_do_ = false, may_have_tangents_ = false;
  /// Empty unless some may be borrowed.
  Inputs borrowed_inputs_;
  Edge* edge_ = nullptr;
  std::byte* free_ = nullptr;
  /// The value of a user's op, if a backward function may have captured it.
  const Array* shared_result_ = nullptr;
};

/// What `wrt` returns. It refers to its arguments, so it goes straight into `record`.
template <class F, class T = NoTangentRule>
struct Wrt {
  const Tensor& input;
  F&& backward;
  [[no_unique_address]] T tangent = {};
};

/// `record`, in place.
template <class... F, class... T>
[[gnu::always_inline]] inline void record_into(const OpName& op, Tensor& value,
                                               Wrt<F, T>&&... inputs) {
  const std::array<const Tensor*, sizeof...(F)> tensors{&inputs.input...};
  Recording recording(op, value, InputsOf<sizeof...(F)>(tensors),
                      (0 + ... + closure_bytes<std::decay_t<F>, T>),
                      ((takes_result<std::decay_t<F>> || takes_result<T>) || ...));
  (recording.add(inputs.input, std::forward<F>(inputs.backward), std::move(inputs.tangent)), ...);
  recording.finish(value);
}

/// `value`, such that a gradient which reaches it on the way to `inputs` is an error about the
/// backward of `op`. `reason` is a literal.
Tensor without_derivative(Tensor value, TensorList inputs, const OpName& op, const char* reason);

}  // namespace spool::detail
