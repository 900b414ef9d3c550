#include <algorithm>
#include <limits>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/lapack.hpp>
#include <spool/tensor/kernels/map.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::linalg {

using detail::fail;
using detail::Tensors;

namespace {

/// These two check an input, and return it in the dtype to compute in.
Tensor as_matrices(std::string_view op, const Tensor& a) {
  detail::require_rank(op, a, 2);
  detail::require_floating(op, a);
  return detail::as_computed(a);
}

Tensor as_squares(std::string_view op, const Tensor& input) {
  Tensor a = as_matrices(op, input);
  if (a.size(-1) != a.size(-2)) fail("{}: needs square matrices, not {}", op, a.shape());
  return a;
}

/// The value of a symmetric input. Averaging the triangles makes a symmetric gradient the true one.
Tensor symmetric_value(std::string_view op, const Tensor& input) {
  const Tensor a = as_squares(op, input);
  kernels::check_symmetric(op, a);
  return kernels::map([](auto x, auto y) { return 0.5 * x + 0.5 * y; }, a, kernels::transposed(a));
}

Tensor symmetrized(const Tensor& a) { return 0.5 * (a + transpose(a)); }
Tensor identity_like(const Tensor& a) { return eye(a.size(-1), a.dtype()); }
Tensor as_row(const Tensor& vectors) { return unsqueeze(vectors, -2); }
Tensor as_column(const Tensor& vectors) { return unsqueeze(vectors, -1); }
Tensor as_matrix(const Tensor& scalars) { return as_row(as_column(scalars)); }

/// `1 / (values[j] - values[i])` at `[i, j]`, and 0 on the diagonal.
Tensor inverse_gaps(const Tensor& values) {
  const Tensor diagonal = eye(values.size(-1), DType::boolean);
  return where(diagonal, 0, 1 / where(diagonal, 1, as_row(values) - as_column(values)));
}

/// Calls `solver` on `a` and `b` as matrices of one dtype and one batch shape.
Tensor with_system(std::string_view op, const Tensor& a, const Tensor& b,
                   bool may_be_batched_vectors, const auto& solver) {
  Shape vectors = a.shape();
  vectors.erase(-1);
  const bool is_vector = b.rank() == 1 || (may_be_batched_vectors && b.shape() == vectors);
  const DType dtype = detail::float_type(op, {a, b});
  const Tensor sides = to(is_vector ? as_column(b) : b, dtype);
  std::optional<Shape> shape;
  if (sides.rank() >= 2 && sides.size(-2) == a.size(-2)) {
    Shape rows = sides.shape();
    rows.erase(-1);
    shape = kernels::broadcast_shape(vectors, rows);
  }
  if (!shape)
    fail("{}: the matrix {} and the right-hand side {} do not fit", op, a.shape(), b.shape());
  const auto batched = [&, batch = *shape](const Tensor& x) {
    Shape full = batch;
    full.push_back(x.size(-1));
    return broadcast_to(x, full);
  };
  const Tensor x = solver(batched(to(a, dtype)), batched(sides));
  return is_vector ? squeeze(x, -1) : x;
}

/// The backward of both solvers. `mask` keeps the part of `a` that was read.
auto solve_backward(const Tensor& a, auto solve_transposed, auto mask) {
  return [=](const Tensor& dx, const Tensor& x, const Needs& needs) {
    const Tensor db = solve_transposed(transpose(a), dx);
    return Tensors{needs.inputs[0] ? mask(-matmul(db, transpose(x))) : Tensor(), db};
  };
}

Tensor solve_matrices(const Tensor& a, const Tensor& b) {
  return record("solve", kernels::lu_solve("solve", a, b), {a, b},
                solve_backward(a, solve_matrices, [](const Tensor& da) { return da; }));
}

Tensor substitute(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  const auto transposed = [=](const Tensor& matrix, const Tensor& sides) {
    return substitute(matrix, sides, !upper, unit);
  };
  const auto triangle = [=](const Tensor& da) {
    return upper ? triu(da, unit ? 1 : 0) : tril(da, unit ? -1 : 0);
  };
  return record("solve_triangular", kernels::triangular_solve(a, b, upper, unit), {a, b},
                solve_backward(a, transposed, triangle));
}

/// `a`, with the identity in place of the matrices at which `mask` holds.
Tensor identity_where(const Tensor& mask, const Tensor& a) {
  return where(as_matrix(mask), identity_like(a), a);
}

/// `[..., n]` to `[..., n, n]`: row `i` has 1 in place of value `i`.
Tensor leaving_out_each(const Tensor& values) {
  return where(eye(values.size(-1), DType::boolean), 1, as_row(values));
}

/// The derivative of `det`. It and its own derivative are products of singular values, so they need
/// neither an inverse nor gaps between those.
Tensor cofactors(const Tensor& a) {
  const auto from_diagonal_form = [](const SVD& factors, const Tensor& inner) {
    const Tensor sign = slogdet(detach(matmul(factors.u, factors.vh))).sign;
    return as_matrix(sign) * matmul(matmul(factors.u, inner), factors.vh);
  };
  const auto backward = [=](const Tensor& dy) {
    const SVD factors = svd(a);
    const Tensor turned = matmul(matmul(transpose(factors.u), dy), transpose(factors.vh));
    const Tensor pairs = prod(leaving_out_each(leaving_out_each(factors.s)), -1);
    return from_diagonal_form(factors,
                              diag_embed(sum(pairs * as_row(diagonal(turned, 0, -2, -1)), -1)) -
                                  pairs * transpose(turned));
  };
  const SVD factors = svd(detail::value_of(a));
  return record("cofactors",
                from_diagonal_form(factors, diag_embed(prod(leaving_out_each(factors.s), -1))),
                wrt(a, backward));
}

Tensor det_backward(const Tensor& a, const Tensor& y) {
  const Tensor is_irregular = (kernels::log_determinant(a).sign == 0) | (y == 0) | isinf(y);
  const Tensor regular =
      as_matrix(where(is_irregular, 0, y)) * transpose(inv(identity_where(is_irregular, a)));
  if (any(is_irregular).item() == 0) return regular;
  return where(as_matrix(is_irregular), cofactors(identity_where(!is_irregular, a)), regular);
}

/// For `m >= n`.
Tensor tall_qr_backward(const Tensor& dq, const Tensor& dr, const Tensor& q, const Tensor& r) {
  const Tensor m = matmul(r, transpose(dr)) - matmul(transpose(dq), q);
  const Tensor b = dq + matmul(q, tril(m) + transpose(tril(m, -1)));
  // A matrix of low rank is no error in a batch whose loss does not use it.
  const Tensor is_idle =
      any(diagonal(r, 0, -2, -1) == 0, -1) & all(dq == 0, {-2, -1}) & all(dr == 0, {-2, -1});
  return solve_triangular(transpose(identity_where(is_idle, r)), b,
                          {.upper = false, .left = false});
}

Tensors svd_backward(const Tensors& dys, const Tensors& ys, const Needs& needs) {
  const Tensor &u = ys[0], &s = ys[1], &vh = ys[2], &du = dys[0], &dvh = dys[2];
  if (!needs.outputs[0] && !needs.outputs[2]) return {matmul(u * as_row(dys[1]), vh)};
  const Tensor u_du = matmul(transpose(u), du), v_dv = matmul(vh, transpose(dvh));
  const Tensor turns =
      (u_du - transpose(u_du)) * as_row(s) + as_column(s) * (v_dv - transpose(v_dv));
  const Tensor sums = where(eye(s.size(-1), DType::boolean), 1, as_row(s) + as_column(s));
  Tensor da = matmul(matmul(u, turns / sums * inverse_gaps(s) + diag_embed(dys[1])), vh);
  // The vectors of the longer side may also turn out of the space that they span.
  if (u.size(-2) > s.size(-1)) da += matmul((du - matmul(u, u_du)) / as_row(s), vh);
  if (vh.size(-1) > s.size(-1)) da += matmul(u / as_row(s), dvh - matmul(transpose(v_dv), vh));
  return {da};
}

Tensor pseudo_inverse_value(const Tensor& a) {
  const NoGrad no_grad;
  if (a.numel() == 0) return transpose(a);
  const auto [u, s, vh] = kernels::singular_factors(a, true);
  const double epsilon = a.dtype() == DType::f32 ? std::numeric_limits<float>::epsilon()
                                                 : std::numeric_limits<double>::epsilon();
  const Tensor cutoff =
      slice(s, -1, 0, 1) * (epsilon * static_cast<double>(std::max(a.size(-1), a.size(-2))));
  return matmul(transpose(vh) * as_row(where(s <= cutoff, 0, 1 / s)), transpose(u));
}

}  // namespace

Tensor solve(const Tensor& input, const Tensor& b) {
  const Tensor a = as_squares("solve", input);
  return with_system("solve", a, b, true, solve_matrices);
}

Tensor solve_triangular(const Tensor& input, const Tensor& b, const TriangularOptions& options) {
  const Tensor a = as_squares("solve_triangular", input);
  if (!options.left) {
    if (b.rank() == 0 || b.size(-1) != a.size(-1))
      fail("solve_triangular: the matrix {} and the right-hand side {} do not fit", a.shape(),
           b.shape());
    const auto flipped = [](const Tensor& x) { return x.rank() < 2 ? x : transpose(x); };
    return flipped(
        solve_triangular(transpose(a), flipped(b), {!options.upper, true, options.unitriangular}));
  }
  return with_system("solve_triangular", a, b, false,
                     [&](const Tensor& matrix, const Tensor& sides) {
                       return substitute(matrix, sides, options.upper, options.unitriangular);
                     });
}

Tensor lstsq(const Tensor& input, const Tensor& b) {
  const Tensor a = as_matrices("lstsq", input);
  return with_system("lstsq", a, b, true, [](const Tensor& matrix, const Tensor& sides) {
    return matmul(pinv(matrix), sides);
  });
}

Tensor inv(const Tensor& input) {
  const Tensor a = as_squares("inv", input);
  return record("inv", kernels::lu_solve("inv", a, kernels::expanded(identity_like(a), a.shape())),
                wrt(a, [](const Tensor& dy, const Tensor& y) {
                  return -matmul(matmul(transpose(y), dy), transpose(y));
                }));
}

Tensor pinv(const Tensor& input) {
  const Tensor a = as_matrices("pinv", input);
  // Working on the tall form keeps every square intermediate small.
  if (a.size(-2) < a.size(-1)) return transpose(pinv(transpose(a)));
  return record("pinv", pseudo_inverse_value(a), wrt(a, [a](const Tensor& dp, const Tensor& p) {
                  const Tensor pt = transpose(p), p_dp = matmul(p, transpose(dp));
                  const Tensor off_columns = matmul(transpose(dp) - matmul(a, p_dp), matmul(p, pt));
                  const Tensor off_rows = matmul(p_dp, identity_like(a) - matmul(p, a));
                  return off_columns + matmul(pt, off_rows - transpose(p_dp));
                }));
}

Tensor det(const Tensor& input) {
  const Tensor a = as_squares("det", input);
  // In f32 the logarithm would cost the determinant several digits.
  const auto [sign, log_size] = kernels::log_determinant(detail::converted(a, DType::f64));
  const Tensor value =
      kernels::map([](auto s, auto size) { return s * exp(size); }, sign, log_size);
  return record("det", detail::converted(value, a.dtype()),
                wrt(a, [a](const Tensor& dy, const Tensor& y) {
                  return as_matrix(dy) * det_backward(a, y);
                }));
}

SignedLog slogdet(const Tensor& input) {
  const Tensor a = as_squares("slogdet", input);
  const auto [sign, log_size] = kernels::log_determinant(a);
  return {sign, record("slogdet", log_size, wrt(a, [a, sign = sign](const Tensor& dy) {
                         // A singular matrix is no error in a batch whose loss does not use it.
                         return as_matrix(dy) *
                                transpose(inv(identity_where((sign == 0) & (dy == 0), a)));
                       }))};
}

Tensor cholesky(const Tensor& a, const CholeskyOptions& options) {
  const Tensor lower =
      record("cholesky", kernels::cholesky_factor(symmetric_value("cholesky", a)),
             wrt(a, [](const Tensor& dl, const Tensor& l) {
               const Tensor inner = tril(matmul(transpose(l), dl)) * (1 - 0.5 * identity_like(l));
               return symmetrized(solve_triangular(
                   l, solve_triangular(transpose(l), inner, {.upper = true}), {.left = false}));
             }));
  return options.upper ? transpose(lower) : lower;
}

QR qr(const Tensor& input) {
  const Tensor a = as_matrices("qr", input);
  const auto factors = kernels::qr_factors(a);
  const Tensors results = record(
      "qr", {factors[0], factors[1]}, {a}, [](const Tensors& dys, const Tensors& ys) -> Tensors {
        const Tensor &q = ys[0], &r = ys[1], &dr = dys[1];
        const Size k = r.size(-2);
        if (r.size(-1) == k) return {tall_qr_backward(dys[0], dr, q, r)};
        // A wide matrix is a square one, and further columns that q merely rotates.
        const Tensor d_rest = slice(dr, -1, k);
        const Tensor dq = dys[0] + matmul(matmul(q, slice(r, -1, k)), transpose(d_rest));
        return {cat(
            {tall_qr_backward(dq, slice(dr, -1, 0, k), q, slice(r, -1, 0, k)), matmul(q, d_rest)},
            -1)};
      });
  return {results[0], results[1]};
}

Eigensystem eigh(const Tensor& a) {
  const auto factors = kernels::symmetric_eigen(symmetric_value("eigh", a), true);
  const Tensors results =
      record("eigh", {factors[0], factors[1]}, {a},
             [](const Tensors& dys, const Tensors& ys, const Needs& needs) -> Tensors {
               const Tensor& vectors = ys[1];
               Tensor inner = diag_embed(dys[0]);
               if (needs.outputs[1])
                 inner += inverse_gaps(ys[0]) * matmul(transpose(vectors), dys[1]);
               return {symmetrized(matmul(matmul(vectors, inner), transpose(vectors)))};
             });
  return {results[0], results[1]};
}

Tensor eigvalsh(const Tensor& a) {
  if (a.tracked() && is_recording()) return eigh(a).eigenvalues;
  return record("eigvalsh", kernels::symmetric_eigen(symmetric_value("eigvalsh", a), false)[0]);
}

SVD svd(const Tensor& input) {
  const Tensor a = as_matrices("svd", input);
  const auto factors = kernels::singular_factors(a, true);
  const Tensors results = record("svd", {factors[0], factors[1], factors[2]}, {a}, svd_backward);
  return {results[0], results[1], results[2]};
}

Tensor svdvals(const Tensor& input) {
  const Tensor a = as_matrices("svdvals", input);
  if (a.tracked() && is_recording()) return svd(a).s;
  return record("svdvals", kernels::singular_factors(a, false)[1]);
}

}  // namespace spool::linalg
