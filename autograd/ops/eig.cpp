// Eigenvalues of matrices that need not be symmetric.

#include <spool/autograd/ops/detail/matrices.hpp>

namespace spool::linalg {

using detail::Tensors;
using namespace detail::matrices;

namespace {

Complex exactly_times(const Complex& a, const Complex& b) {
  return {exact_product(a.real, b.real) - exact_product(a.imag, b.imag),
          exact_product(a.real, b.imag) + exact_product(a.imag, b.real)};
}

Complex each_part(const Complex& z, const auto& f) { return {f(z.real), f(z.imag)}; }
Complex adjoint_of(const Complex& a) { return {transpose(a.real), -transpose(a.imag)}; }

/// The real part of `x` with `a x = b`.
Tensor real_part_of_solution(const Complex& a, const Complex& b) {
  const Tensor blocks = cat({cat({a.real, -a.imag}, -1), cat({a.imag, a.real}, -1)}, -2);
  return slice(solve(blocks, cat({b.real, b.imag}, -2)), -2, 0, a.real.size(-1));
}

/// What the gradient of the vectors adds to that of the matrix, in the basis of the vectors.
Complex through_vectors(const Complex& values, const Complex& v, Complex dv) {
  const Tensor is_unused = all((dv.real == 0) & (dv.imag == 0), -2, {.keepdim = true});
  // Each vector keeps its length, and is turned so that its largest element stays real.
  const Complex along =
      each_part(conj(v) * dv, [](const Tensor& x) { return sum(x, -2, {.keepdim = true}); });
  const Tensor candidates = where(v.imag == 0, v.real, 0);
  const Tensor is_anchor = as_column(detail::DeviceOf(v.real).arange(v.real.size(-1))) ==
                           argmax(candidates, -2, {.keepdim = true});
  dv = dv - v * along.real;
  dv.imag -= where(is_anchor, along.imag / where(is_anchor, v.real, 1), 0);
  const Complex turns = exactly_times(adjoint_of(v), dv);
  Complex gaps = conj(each_part(values, [](const Tensor& x) { return as_row(x) - as_column(x); }));
  // A vector that the loss does not use may turn freely among those of the same value.
  const Tensor is_idle = detail::DeviceOf(v.real).eye(v.real.size(-1), DType::boolean) |
                         ((gaps.real == 0) & (gaps.imag == 0) & is_unused);
  gaps.real = where(is_idle, 1, gaps.real);
  return each_part(turns / gaps, [&](const Tensor& x) { return where(is_idle, 0, x); });
}

Tensors eig_backward(const Tensors& dys, const Tensors& ys, const Needs& needs) {
  const Complex values{ys[0], ys[1]}, v{ys[2], ys[3]};
  Complex inner{diag_embed(dys[0]), diag_embed(dys[1])};
  if (needs.outputs[2] || needs.outputs[3])
    inner = inner + through_vectors(values, v, {dys[2], dys[3]});
  return {real_part_of_solution(adjoint_of(v), exactly_times(inner, adjoint_of(v)))};
}

}  // namespace

ComplexEigensystem eig(const Tensor& input) {
  const Tensor a = as_squares("eig", input);
  const auto parts = primitives::general_eigen(a, true);
  const Tensors ys = record("eig", Tensors(parts.begin(), parts.end()), {a}, eig_backward);
  return {{ys[0], ys[1]}, {ys[2], ys[3]}};
}

Complex eigvals(const Tensor& input) {
  const Tensor a = as_squares("eigvals", input);
  if (a.tracked() && is_recording()) return eig(a).eigenvalues;
  const auto parts = primitives::general_eigen(a, false);
  return {record("eigvals", parts[0]), record("eigvals", parts[1])};
}

}  // namespace spool::linalg
