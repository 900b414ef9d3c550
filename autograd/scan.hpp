#pragma once

#include <spool/autograd/vmap.hpp>

/// Running combinations, in a number of rounds that grows only with the logarithm of the length.
namespace spool {

/// For `associative_scan`.
struct ScanOptions {
  /// Runs from the last element to the first.
  bool reverse = false;
};

namespace detail {
using Combiner =
    FunctionRef<std::vector<Tensor>(const std::vector<Tensor>&, const std::vector<Tensor>&)>;
std::vector<Tensor> run_scan(Combiner combine, const std::vector<Tensor>& elements, Size axis,
                             const ScanOptions& options);
}  // namespace detail

/// `x[0]`, `combine(x[0], x[1])`, `combine(that, x[2])` and so on, along an axis. `elements` is a
/// tensor, or a tuple or small struct of them. `combine(earlier, later)` must be associative. It is
/// given many positions at once, so its arguments and its result still have the axis.
template <class Combine, class Elements>
auto associative_scan(const Combine& combine, const Elements& elements, Size axis = 0,
                      const ScanOptions& options = {}) {
  const detail::ArgumentOf<Elements>& form = elements;
  const auto on_tensors = [&](const std::vector<Tensor>& earlier,
                              const std::vector<Tensor>& later) {
    return detail::tensors_in(detail::call_with(
        combine,
        std::tuple(detail::with_tensors(form, earlier), detail::with_tensors(form, later))));
  };
  return detail::with_tensors(
      form, detail::run_scan(on_tensors, detail::tensors_in(form), axis, options));
}

}  // namespace spool
