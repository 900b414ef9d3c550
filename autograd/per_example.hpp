#pragma once

#include <spool/autograd/gradients.hpp>
#include <spool/autograd/vmap.hpp>

/// A gradient for each example of a batch.
namespace spool {

/// The gradients of many values, each in every Parameter or leaf that they reach.
class StackedGradients {
 public:
  /// For spool's own use.
  StackedGradients(Tensor values, detail::pool::Vector<detail::LeafGradient> gradients);

  /// Of which these are the gradients: each example's loss, say.
  const Tensor& values() const { return values_; }

  /// `[shape of values..., shape of x...]`. Throws if `x` has no gradient here.
  Tensor operator[](const Tensor& x) const;
  /// Whether `x` has gradients here.
  bool contains(const Tensor& x) const { return all_.contains(x); }

  /// The Euclidean norm of each value's gradient: in all the Parameters together, or in one.
  Tensor norms() const;
  Tensor norms(const Tensor& x) const;

  /// The gradient of `sum(weights * values)`, for an optimizer.
  Gradients weighted_sum(const Tensor& weights) const;

 private:
  /// `[count of values, elements of the leaf]`.
  Tensor as_rows(const Tensor& gradients) const;

  Tensor values_;
  /// A gradient that is a few rows is `[values, rows, width]`, at rows of `[values, rows]`.
  Gradients all_;
};

namespace detail {
StackedGradients gradients_of_each(FunctionRef<Tensor(const std::vector<Tensor>&)> loss,
                                   std::vector<std::vector<Tensor>> arguments,
                                   const VmapOptions& options);
}

/// `loss` takes one example of each input, and gives a scalar. In the result, `each[w]` is
/// `[examples, shape of w...]`. The options are those of `vmap`, but for `out_axis`.
template <class F, class... Inputs>
[[nodiscard]] StackedGradients per_example_gradients(const VmapOptions& options, const F& loss,
                                                     const Inputs&... inputs) {
  const std::tuple<detail::ArgumentOf<Inputs>...> arguments(inputs...);
  const auto call = [&](const std::vector<Tensor>& given) {
    return Tensor(detail::call_with(loss, detail::with_tensors(arguments, given)));
  };
  return detail::gradients_of_each(call, detail::tensors_of_each(arguments), options);
}

template <class F, class... Inputs>
  requires(!std::same_as<F, VmapOptions>)
[[nodiscard]] StackedGradients per_example_gradients(const F& loss, const Inputs&... inputs) {
  return per_example_gradients(VmapOptions{}, loss, inputs...);
}

}  // namespace spool
