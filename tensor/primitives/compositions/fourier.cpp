#include <spool/tensor/primitives/compositions/composing.hpp>

namespace spool::detail {

std::array<Tensor, 2> Backend::real_fourier_rows(const Tensor& x) {
  const std::array parts = fourier_rows(x, filled(x.shape(), 0.0, x.dtype()));
  const Size last = x.rank() - 1, half = x.size(-1) / 2;
  // The bins at both ends are real, and a rounding error there would flip their phase.
  const Tensor zero = filled(resized(x.shape(), -1, 1), 0.0, x.dtype());
  return {sliced(parts[0], {last, 0, half + 1}),
          joined(std::array{zero, sliced(parts[1], {last, 1, half - 1}), zero}, last,
                 resized(x.shape(), -1, half + 1))};
}

// Swapping the parts before and after turns a transform into the one in the other direction.
Tensor Backend::waves_of_rows(const Tensor& real, const Tensor& imag) {
  const Size length = 2 * (real.size(-1) - 1);
  const Tensor zeros = filled(resized(real.shape(), -1, length - real.size(-1)), 0.0, real.dtype());
  const auto padded = [&](const Tensor& part) {
    return joined(std::array{part, zeros}, real.rank() - 1, resized(real.shape(), -1, length));
  };
  return fourier_rows(padded(imag), padded(real))[1];
}

}  // namespace spool::detail
