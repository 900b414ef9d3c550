#include <spool/tensor/primitives/compositions/composing.hpp>

namespace spool::detail {

std::array<Tensor, 2> Backend::real_fourier_rows(const Tensor& x) {
  std::array parts = fourier_rows(x, filled(x.shape(), 0.0, x.dtype()));
  for (Tensor& part : parts) part = sliced(part, {x.rank() - 1, 0, x.size(-1) / 2 + 1});
  return parts;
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
