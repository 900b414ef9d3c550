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

/// One input's backward function, stored inside its op's entry.
class Closure {
 public:
  virtual ~Closure() = default;
  virtual void apply(const Tensor& dy, const Tensor& y, Accumulator& total) const = 0;
};

template <class F>
constexpr bool takes_result = std::invocable<const F&, const Tensor&, const Tensor&>;

template <class F>
class ClosureOf final : public Closure {
 public:
  static_assert(takes_result<F> || std::invocable<const F&, const Tensor&>,
                "a backward function takes (const Tensor& dy) or (const Tensor& dy, const Tensor& "
                "y), and is not mutable");

  template <class Given>
  ClosureOf(std::in_place_t /*tag*/, Given&& function) : function_(std::forward<Given>(function)) {}

  void apply(const Tensor& dy, const Tensor& y, Accumulator& total) const override {
    if constexpr (takes_result<F>) {
      accumulate(total, function_(dy, y));
    } else {
      accumulate(total, function_(dy));
    }
  }

 private:
  F function_;
};

/// With room to align it.
template <class F>
constexpr std::size_t closure_bytes =
    sizeof(ClosureOf<F>) + alignof(ClosureOf<F>) - alignof(Closure);

using Inputs = std::span<const Tensor* const>;

/// Puts `value` on the tape, if any input is tracked. `add` is then called once for each input.
class Recording {
 public:
  Recording(const OpName& op, Tensor& value, Inputs inputs, std::size_t bytes, bool keeps_result);

  template <class Given>
  void add(const Tensor& input, Given&& backward) {
    using Kept = ClosureOf<std::decay_t<Given>>;
    if (entry_ != nullptr && input.tracked()) {
      free_ += -reinterpret_cast<std::uintptr_t>(free_) % alignof(Kept);
      connect(input, new (free_) Kept(std::in_place, std::forward<Given>(backward)));
      free_ += sizeof(Kept);
    }
    ++position_;
  }

 private:
  void connect(const Tensor& input, Closure* closure);

  Entry* entry_ = nullptr;
  std::byte* free_ = nullptr;
  std::int32_t position_ = 0;
};

/// What `wrt` returns. It refers to its arguments, so it goes straight into `record`.
template <class F>
struct Wrt {
  const Tensor& input;
  F&& backward;
};

/// `value`, such that a gradient which reaches it on the way to `inputs` is an error.
Tensor without_derivative(Tensor value, TensorList inputs);

}  // namespace spool::detail
