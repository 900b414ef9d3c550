#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/map.hpp>

namespace spool::detail::primitives {

Tensor added(const Tensor& a, const Tensor& b) { return map(std::plus{}, a, b); }

void add_into(Tensor& target, const Tensor& source) {
  // To put this off would keep both alive.
  are_on_cpu(target, source) ? kernels::map_over(std::plus{}, target, source)
                             : map_over_anywhere(std::plus{}, target, source);
}

Tensor multiplied(const Tensor& a, const Tensor& b) { return map(std::multiplies{}, a, b); }

Tensor multiplied(const Tensor& x, double factor) {
  return map([factor](auto value) { return value * factor; }, x);
}

Tensor scaled_and_added(const Tensor& x, const Tensor& scale, const Tensor& shift) {
  return map([](auto value, auto by, auto plus) { return value * by + plus; }, x, scale, shift);
}

Tensor divided(const Tensor& x, double divisor) {
  return map([divisor](auto value) { return value / divisor; }, x);
}

Tensor finite_part(const Tensor& x) {
  return map([](auto value) { return where(abs(value) < HUGE_VAL, value, 0); }, x);
}

Tensor around_either_one(const Tensor& x) {
  return map([](auto value) { return 2 * value - where(value < 0.5, 1.5, 0.5); }, x);
}

Tensor unequal(const Tensor& a, const Tensor& b) {
  return map_elements<Size, Size, Size>(std::not_equal_to{}, a, b);
}

Tensor offset_by(const Tensor& indices, const Tensor& blocks, Size size) {
  return map_elements<Size, Size, Size>(
      [size](auto index, auto block) { return index + block * size; }, indices, blocks);
}

}  // namespace spool::detail::primitives
