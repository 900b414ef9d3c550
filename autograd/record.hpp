#pragma once

#include <array>

#include <spool/autograd/needs.hpp>
#include <spool/autograd/tape/closure.hpp>
#include <spool/autograd/tracking.hpp>

/// Writing an op.
namespace spool {

/// Pairs an input with its backward function, which takes `(dy)` or `(dy, y)` and returns the
/// input's gradient. `y` is the op's result: take it as an argument, never capture it. The
/// gradient may keep axes over which the input was broadcast.
template <class F>
detail::Wrt<F> wrt(const Tensor& input, F&& backward) {
  return {input, std::forward<F>(backward)};
}

/// The same, with a rule for forward mode, which spool would otherwise work out from `backward`.
/// It takes the input's tangent as `(dx)` or `(dx, y)`, and returns its share of the result's.
template <class F, class T>
detail::Wrt<F, T> wrt(const Tensor& input, F&& backward, T tangent) {
  return {input, std::forward<F>(backward), std::move(tangent)};
}

/// Defines an op: returns `value`, tracked if any of the inputs is, and on their device.
///
///     record("cube", value, wrt(x, [x](const Tensor& dy) { return dy * 3 * x * x; }))
template <class... F, class... T>
Tensor record(const OpName& op, Tensor value, detail::Wrt<F, T>&&... inputs) {
  detail::record_into(op, value, std::move(inputs)...);
  return value;
}

namespace detail {

/// `record` for an op each of whose elements depends only on those at its own place, after
/// broadcasting. Its backward functions are then its tangent rules too.
template <class... F>
[[gnu::always_inline]] inline Tensor record_pointwise(const OpName& op, Tensor value,
                                                      Wrt<F>&&... inputs) {
  record_into(op, value, Wrt<F, SelfAdjoint>{inputs.input, std::forward<F>(inputs.backward)}...);
  return value;
}

Tensors record_joint(const OpName& op, Tensors values, TensorList inputs, JointBackward backward,
                     JointTangent tangent, bool keeps_results);

/// Calls a backward function with as many of the arguments as it takes.
template <class F, class Results>
Tensors call_joint(const F& backward, const Results& dy, const Results& y, const Needs& needs) {
  if constexpr (std::invocable<const F&, const Results&>) {
    return backward(dy);
  } else if constexpr (std::invocable<const F&, const Results&, const Results&>) {
    return backward(dy, y);
  } else {
    return backward(dy, y, needs);
  }
}

/// Whether a joint function takes the results too.
template <class F, class Results>
constexpr bool takes_results =
    !std::same_as<F, NoTangentRule> && !std::invocable<const F&, const Results&>;

/// `as_given` turns the list of results into what the rule takes.
template <class T>
JointTangent joint_tangent([[maybe_unused]] T tangent, [[maybe_unused]] auto as_given) {
  if constexpr (std::same_as<T, NoTangentRule>) {
    return {};
  } else {
    return [=, tangent = std::move(tangent)](const Tensors& dxs, const Tensors& ys) {
      if constexpr (takes_results<T, Tensors>) {
        return Tensors{tangent(dxs, as_given(ys))};
      } else {
        return Tensors{tangent(dxs)};
      }
    };
  }
}

}  // namespace detail

/// The joint form, for several outputs, a list of inputs, or work that the gradients share.
/// `backward` takes `(dys)`, `(dys, ys)` or `(dys, ys, needs)`, and returns a `std::vector` with
/// one gradient for each input. `tangent` may be left out; it takes `(dxs)` or `(dxs, ys)`, and
/// returns one tangent for each output.
template <class F, class T = detail::NoTangentRule>
std::vector<Tensor> record(const OpName& op, std::vector<Tensor> values, TensorList inputs,
                           F backward, T tangent = {}) {
  const auto call = [backward = std::move(backward)](const auto& dys, const auto& ys,
                                                     const Needs& needs) {
    return detail::call_joint(backward, dys, ys, needs);
  };
  return detail::record_joint(
      op, std::move(values), inputs, call,
      detail::joint_tangent(std::move(tangent), std::identity{}),
      detail::takes_results<F, detail::Tensors> || detail::takes_results<T, detail::Tensors>);
}

/// The joint form with one output: `backward` takes `(dy)`, `(dy, y)` or `(dy, y, needs)`,
/// and `tangent` takes `(dxs)` or `(dxs, y)`.
template <std::convertible_to<Tensor> Value, class F, class T = detail::NoTangentRule>
Tensor record(const OpName& op, const Value& value, TensorList inputs, F backward, T tangent = {}) {
  const auto call = [backward = std::move(backward)](const auto& dys, const auto& ys,
                                                     const Needs& needs) {
    return detail::call_joint(backward, dys[0], ys[0], needs);
  };
  return detail::record_joint(
      op, {value}, inputs, call,
      detail::joint_tangent(std::move(tangent), [](const detail::Tensors& ys) { return ys[0]; }),
      detail::takes_results<F, Tensor> || detail::takes_results<T, detail::Tensors>)[0];
}

/// `x` again, such that `f` sees the gradient that flows back through it. If `f` returns a tensor,
/// that replaces the gradient: `hook(x, [](const Tensor& dy) { return -dy; })` reverses it.
template <std::invocable<const Tensor&> F>
[[nodiscard]] Tensor hook(const Tensor& x, F f, Location location = Location::here()) {
  const OpName op{"hook", location};
  if constexpr (std::is_void_v<std::invoke_result_t<const F&, const Tensor&>>) {
    auto watching = [f = std::move(f)](const Tensor& dy) {
      f(dy);
      return dy;
    };
    return record(op, x, wrt(x, std::move(watching), [](const Tensor& dx) { return dx; }));
  } else {
    return record(op, x, wrt(x, [f = std::move(f)](const Tensor& dy) -> Tensor { return f(dy); }));
  }
}

}  // namespace spool
