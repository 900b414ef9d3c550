// Matrix ops that are compositions of the others.

#include <cmath>

#include <spool/autograd/ops/detail/matrices.hpp>

namespace spool {

using detail::fail;

Tensor kron(const Tensor& a, const Tensor& b) {
  const Size rank = std::max(a.rank(), b.rank());
  const auto size_of = [rank](const Tensor& x, Size axis) {
    return axis < rank - x.rank() ? 1 : x.size(axis - rank);
  };
  // Each axis is two, of which the sizes of 1 are left out to stay within the most axes.
  Shape left, right, result;
  for (Size axis = 0; axis < rank; ++axis) {
    const Size outer = size_of(a, axis), inner = size_of(b, axis);
    for (const auto& [own, other] : {std::pair(outer, Size{1}), {1, inner}}) {
      if (own * other == 1) continue;
      left.push_back(own);
      right.push_back(other);
    }
    result.push_back(outer * inner);
  }
  return reshape(reshape(a, left) * reshape(b, right), result);
}

Tensor trace(const Tensor& a) {
  detail::require_rank("trace", a, 2);
  return sum(diagonal(a, 0, -2, -1), -1);
}

Tensor cross(const Tensor& a, const Tensor& b, Size axis) {
  const Shape shape = detail::checked_broadcast("cross", a.shape(), b.shape());
  const Size along = detail::checked_axis("cross", axis, shape, shape.size()) - shape.size();
  if (std::min(a.rank(), b.rank()) < -along || a.rank() == 0 || a.size(along) != 3 ||
      b.size(along) != 3)
    fail("cross: {} and {} do not both have a size of 3 on axis {}", a.shape(), b.shape(), axis);
  // Each component is first copied together, so that it is whole vectors for the kernels.
  const auto components = [&](const Tensor& x) {
    const Tensor turned = transpose(broadcast_to(x, shape), 0, along);
    return unbind(reshape(flatten(turned), turned.shape()));
  };
  const std::vector<Tensor> u = components(a), v = components(b);
  return transpose(
      stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]}), 0,
      along);
}

Tensor linalg::cholesky_solve(const Tensor& b, const Tensor& factor) {
  const Tensor lower = detail::matrices::as_squares("cholesky_solve", factor);
  if (b.rank() < 2 || b.size(-2) != lower.size(-1))
    fail("cholesky_solve: {} and {} are not [..., n, k] and [..., n, n]", b.shape(), lower.shape());
  return solve_triangular(transpose(lower), solve_triangular(lower, b), {.upper = true});
}

// Each matrix is halved until its norm is at most 1, and the sum of its series is squared as often.
Tensor linalg::matrix_exp(const Tensor& input) {
  using namespace detail::matrices;
  Tensor a = as_squares("matrix_exp", input);
  if (detail::all_examples(a).numel() == 0) return a;
  const Tensor norms = amax(sum(abs(detail::value_of(a)), -1), -1);
  const Tensor halvings = as_matrix(where(isfinite(norms), ceil(log2(clamp_min(norms, 1))), 0));
  // Each squaring doubles the rounding errors.
  const DType dtype = a.dtype();
  if (primitives::holds_anywhere(halvings > 4)) a = to(a, detail::widest_float(a.device()));
  std::vector<Tensor> powers{identity_like(a), a * exp2(-to(halvings, a.dtype()))};
  while (powers.size() < 5) powers.push_back(exact_product(powers.back(), powers[1]));
  // Horner's rule in the fourth power, up to a term that is below the rounding of f64.
  Tensor result;
  for (int k = 19; k >= 0; --k) {
    const Tensor term = powers[k % 4] / std::tgamma(k + 1);
    result =
        !result.defined() ? term : term + (k % 4 == 3 ? exact_product(powers[4], result) : result);
  }
  for (int done = 0; primitives::holds_anywhere(halvings > done); ++done) {
    const Tensor goes_on = halvings > done, factor = where(goes_on, result, 0);
    result = where(goes_on, exact_product(factor, factor), result);
  }
  return to(result, dtype);
}

}  // namespace spool
