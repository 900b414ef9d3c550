#pragma once

#include <spool/autograd/record.hpp>
#include <spool/tensor/xtensor.hpp>

/// An op's value as an xtensor formula. `spool.hpp` leaves this header out.
namespace spool {

/// Evaluates an xtensor formula over tensors, in f64 if any of them is and otherwise in f32. The
/// result has no derivative, so it is meant to be the value passed to `record`.
template <class Formula, std::convertible_to<Tensor>... Inputs>
  requires(sizeof...(Inputs) > 0)
Tensor map_xtensor(const Formula& formula, const Inputs&... inputs) {
  const auto evaluate = [&]<class T>(T) {
    const DefaultDevice until_recorded(Device::cpu());
    const auto on_arrays = [&](const auto&... arrays) { return from_xtensor(formula(arrays...)); };
    const auto on_packed = [&](const auto&... packed) {
      return on_arrays(detail::adapt_packed(detail::elements<T>(packed), packed.shape())...);
    };
    // A double constant in the formula must not turn an f32 result into f64.
    const Tensor value =
        on_packed(detail::packed(detail::converted(inputs, detail::dtype_of<T>))...);
    return is_floating(value.dtype()) ? detail::converted(value, detail::dtype_of<T>) : value;
  };
  (detail::refuse_batched("map_xtensor", inputs), ...);
  const bool is_double = ((inputs.dtype() == DType::f64) || ...);
  return detail::without_derivative(
      is_double ? evaluate(double{}) : evaluate(float{}), {Tensor(inputs)...}, "map_xtensor",
      "it has no derivative; pass its result to record with a backward function, or detach its "
      "inputs. In a backward function, use ops instead to have higher derivatives");
}

}  // namespace spool
