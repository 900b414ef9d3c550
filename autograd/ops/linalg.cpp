#include <algorithm>
#include <limits>

#include <spool/autograd/ops/detail/matrices.hpp>
#include <spool/autograd/ops/sparse/pattern.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/map.hpp>

namespace spool::linalg {

using detail::fail;
using detail::Tensors;
using namespace detail::matrices;

namespace {

/// The value of a symmetric input. Averaging the triangles makes a symmetric gradient the true one.
Tensor symmetric_value(std::string_view op, const Tensor& input) {
  const Tensor a = as_squares(op, input);
  primitives::check_symmetric(op, a);
  return primitives::map([](auto x, auto y) { return 0.5 * x + 0.5 * y; }, a,
                         primitives::transposed(a, -2, -1));
}

void note_free_signs() { detail::notify(&detail::Observer::on_remark, detail::Remark::free_signs); }

Tensor symmetrized(const Tensor& a) { return 0.5 * (a + transpose(a)); }

/// `x / divisor`, where a divisor of zero gives zero if no gradient has come that way.
Tensor unless_idle(const Tensor& is_idle, const Tensor& x, const Tensor& divisor) {
  const Tensor vanishes = is_idle & (divisor == 0);
  return where(vanishes, 0, x / where(vanishes, 1, divisor));
}

/// The pairs of vectors, `[..., n, n]`, that the loss lets turn into each other freely: it uses
/// neither, and treats their values alike.
Tensor idle_pairs(const Tensor& is_unused, const Tensor& d_values) {
  // If it seems to use no vector at all, that may be only because their weights are zero here.
  const Tensor is_plain = is_unused & ((d_values == 0) | !all(is_unused, -1, {.keepdim = true}));
  return detail::DeviceOf(d_values).eye(d_values.size(-1), DType::boolean) |
         (as_row(is_plain) & as_column(is_plain) & (as_row(d_values) == as_column(d_values)));
}

/// `values[j] - values[i]` at `[i, j]`.
Tensor gaps(const Tensor& values) { return as_row(values) - as_column(values); }

/// `solver(a, b)`, for a `b` that has all the leading axes. Along those that `a` lacks, its
/// right-hand sides become further columns, so that each matrix is factored once and never copied.
Tensor sharing_matrices(const Tensor& a, const Tensor& b, const auto& solver) {
  Axes order, shared;
  Shape own;
  for (Size axis = 0; axis < b.rank() - 2; ++axis) {
    const Size from_end = axis - b.rank();
    const bool is_shared = b.size(axis) > 1 && (-from_end > a.rank() || a.size(from_end) == 1);
    (is_shared ? shared : order).push_back(axis);
    if (!is_shared) own.push_back(b.size(axis));
  }
  const auto with_own_axes = [&](const Shape& batch) {
    return detail::with_matrix(batch, a.size(-2), a.size(-1));
  };
  if (shared.empty() || a.numel() == 0)
    return solver(broadcast_to(a, with_own_axes(detail::batch_of(b))), b);
  Shape unshared = detail::batch_of(b);
  for (const Size axis : shared) unshared[axis] = 1;
  order.push_back(b.rank() - 2);
  for (const Size axis : shared) order.push_back(axis);
  order.push_back(b.rank() - 1);
  const Tensor turned = permute(b, order);
  const Tensor matrices = reshape(broadcast_to(a, with_own_axes(unshared)), with_own_axes(own));
  const Tensor x = solver(matrices, flatten(turned, own.size() + 1));
  Axes back = order;
  for (Size k = 0; k < order.size(); ++k) back[order[k]] = k;
  return permute(reshape(x, detail::resized(turned.shape(), own.size(), x.size(-2))), back);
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
    shape = detail::broadcast_shape(vectors, rows);
  }
  if (!shape)
    fail("{}: the matrix {} and the right-hand side {} do not fit", op, a.shape(), b.shape());
  shape->push_back(sides.size(-1));
  const Tensor x = sharing_matrices(to(a, dtype), broadcast_to(sides, *shape), solver);
  return is_vector ? squeeze(x, -1) : x;
}

/// The backward of both solvers. `mask` keeps the part of `a` that was read.
auto solve_backward(const Tensor& a, auto solve_transposed, auto mask) {
  return [=](const Tensor& dx, const Tensor& x, const Needs& needs) {
    const Tensor db = solve_transposed(transpose(a), dx);
    return Tensors{needs.inputs[0] ? mask(-exact_product(db, transpose(x))) : Tensor(), db};
  };
}

Tensor solve_matrices(const Tensor& a, const Tensor& b) {
  return record("solve", primitives::lu_solve("solve", a, b), {a, b},
                solve_backward(a, solve_matrices, [](const Tensor& da) { return da; }));
}

Tensor substitute(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  const auto transposed = [=](const Tensor& matrix, const Tensor& sides) {
    return substitute(matrix, sides, !upper, unit);
  };
  const auto triangle = [=](const Tensor& da) {
    return upper ? triu(da, unit ? 1 : 0) : tril(da, unit ? -1 : 0);
  };
  return record("solve_triangular", primitives::triangular_solve(a, b, upper, unit), {a, b},
                solve_backward(a, transposed, triangle));
}

/// For `m >= n`. What would cancel is left out before the division by `r`, which may be near
/// singular.
Tensor tall_qr_backward(const Tensor& dq, const Tensor& dr, const Tensor& q, const Tensor& r) {
  const Tensor within = exact_product(transpose(q), dq),
               m = within - exact_product(dr, transpose(r));
  Tensor turning = exact_product(q, tril(m - transpose(m), -1));
  if (q.size(-2) > q.size(-1)) turning += dq - exact_product(q, within);
  // A matrix of low rank is no error in a batch whose loss does not use it.
  const Tensor is_idle =
      any(diagonal(r, 0, -2, -1) == 0, -1) & all(dq == 0, {-2, -1}) & all(dr == 0, {-2, -1});
  return exact_product(q, dr) + solve_triangular(transpose(identity_where(is_idle, r)), turning,
                                                 {.upper = false, .left = false});
}

Tensors svd_backward(const Tensors& dys, const Tensors& ys, const Needs& needs) {
  const Tensor &u = ys[0], &s = ys[1], &vh = ys[2], &du = dys[0], &dvh = dys[2];
  if (!needs.outputs[0] && !needs.outputs[2]) return {exact_product(u * as_row(dys[1]), vh)};
  const Tensor u_du = exact_product(transpose(u), du), v_dv = exact_product(vh, transpose(dvh));
  const Tensor turns =
      (u_du - transpose(u_du)) * as_row(s) + as_column(s) * (v_dv - transpose(v_dv));
  const Tensor is_unused = all(du == 0, -2) & all(dvh == 0, -1);
  const Tensor is_idle = idle_pairs(is_unused, dys[1]);
  const Tensor rates =
      unless_idle(is_idle, unless_idle(is_idle, turns, as_row(s) + as_column(s)), gaps(s));
  Tensor da = exact_product(exact_product(u, rates + diag_embed(dys[1])), vh);
  // The vectors of the longer side may also turn out of the space that they span.
  if (u.size(-2) > s.size(-1))
    da += exact_product(unless_idle(as_row(is_unused), du - exact_product(u, u_du), as_row(s)), vh);
  if (vh.size(-1) > s.size(-1)) {
    da += exact_product(u, unless_idle(as_column(is_unused),
                                       dvh - exact_product(transpose(v_dv), vh), as_column(s)));
  }
  return {da};
}

/// The value of a pseudo-inverse, as `left diag(scales) right`.
struct InverseFactors {
  static InverseFactors of(const Tensor& a) {
    // Which way it goes depends on the device, so that is hidden from the checks.
    const detail::Setting<detail::Observer*> unobserved(detail::recorder.observer, nullptr);
    const std::optional<InverseFactors> quick = by_qr(a);
    return quick ? *quick : by_svd(a);
  }

  /// For tall matrices that are far from singular, so that no singular value could be cut off.
  static std::optional<InverseFactors> by_qr(const Tensor& a) {
    const Size n = a.size(-1);
    if (!primitives::is_readable(a) || a.size(-2) < n || a.numel() == 0) return {};
    const auto [q, r] = primitives::qr_factors(a);
    // The squares in the norms below must stay in the range of f32.
    constexpr double least_pivot = 1e-15;
    if (!primitives::is_finite(diagonal(r, 0, -2, -1), least_pivot)) return {};
    const Tensor inverse =
        solve_triangular(r, broadcast_to(identity_like(r), r.shape()), {.upper = true});
    const auto size_of = [](const Tensor& x) {
      return amax(vector_norm(x, 2, -2), -1, {.keepdim = true});
    };
    const Tensor size = size_of(inverse);
    // This estimate may be low by a factor of `n`, so the bound is far from where values are cut.
    const double worst_condition = a.dtype() == DType::f32 ? 30 : 1e6;
    if (primitives::holds_anywhere(!(size * size_of(r) < worst_condition))) return {};
    return InverseFactors{a.dtype(), inverse / as_column(size), size, transpose(q)};
  }

  static InverseFactors by_svd(const Tensor& a) {
    // The errors of the factors grow with the longer side, and those of the elements only with the
    // shorter. Factors in f64 then let more of the small singular values count.
    const Size longer = std::max(a.size(-1), a.size(-2)),
               shorter = std::min(a.size(-1), a.size(-2));
    const DType wide = longer > 4 * shorter ? detail::widest_float(a.device()) : a.dtype();
    const auto [u, s, vh] = primitives::singular_factors(detail::converted(a, wide), true);
    const double epsilon = a.dtype() == DType::f32 ? std::numeric_limits<float>::epsilon()
                                                   : std::numeric_limits<double>::epsilon();
    const Tensor cutoff = slice(s, -1, 0, 1) *
                          (epsilon * static_cast<double>(wide == a.dtype() ? longer : 4 * shorter));
    return {a.dtype(), transpose(vh), where(s <= cutoff, 0, 1 / s), transpose(u)};
  }

  InverseFactors transposed() const { return {dtype, transpose(right), scales, transpose(left)}; }
  Tensor product() const { return to(exact_product(left * as_row(scales), right), dtype); }
  /// Forming the product first would multiply the rounding error by the condition number.
  Tensor times(const Tensor& b) const {
    return to(exact_product(left, as_column(scales) * exact_product(right, detail::value_of(b))),
              dtype);
  }

  /// Of the matrix. The factors may be wider.
  DType dtype;
  Tensor left, scales, right;
};

Tensor least_squares(const Tensor& a, const Tensor& b, const InverseFactors& inverse) {
  const auto backward = [=](const Tensor& dx, const Tensor& x, const Needs& needs) -> Tensors {
    const Tensor at = transpose(a), db = least_squares(at, dx, inverse.transposed());
    if (!needs.inputs[0]) return {{}, db};
    // Otherwise the square of the inverse could leave the range.
    const Tensor unit =
        to(as_matrix(sum(inverse.scales, -1) + all(inverse.scales == 0, -1)), inverse.dtype);
    const Tensor off_columns = exact_product((b - exact_product(a, x)) * unit,
                                             transpose(least_squares(a, db / unit, inverse)));
    const Tensor off_rows = exact_product(least_squares(at, x, inverse.transposed()),
                                          transpose(dx - exact_product(at, db)));
    return {off_columns + off_rows - exact_product(db, transpose(x)), db};
  };
  return record("lstsq", inverse.times(b), {a, b}, backward);
}

}  // namespace

Tensor solve(const AnyMatrix& a, const Tensor& b) {
  if (const auto* sparse = std::get_if<Sparse>(&a.matrix_)) return detail::sparse_solve(*sparse, b);
  return with_system("solve", as_squares("solve", std::get<Tensor>(a.matrix_)), b, true,
                     solve_matrices);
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
    return least_squares(matrix, sides, InverseFactors::of(matrix));
  });
}

Tensor inv(const Tensor& input) {
  const Tensor a = as_squares("inv", input);
  return record("inv",
                primitives::lu_solve("inv", a, primitives::expanded(identity_like(a), a.shape())),
                wrt(a, [](const Tensor& dy, const Tensor& y) {
                  return -exact_product(exact_product(transpose(y), dy), transpose(y));
                }));
}

Tensor pinv(const Tensor& input) {
  const Tensor a = as_matrices("pinv", input);
  // Working on the tall form keeps every square intermediate small.
  if (a.size(-2) < a.size(-1)) return transpose(pinv(transpose(a)));
  return record(
      "pinv", InverseFactors::of(a).product(), wrt(a, [a](const Tensor& dp, const Tensor& p) {
        const Tensor pt = transpose(p), p_dp = exact_product(p, transpose(dp));
        const Tensor off_columns =
            exact_product(transpose(dp) - exact_product(a, p_dp), exact_product(p, pt));
        const Tensor off_rows = exact_product(p_dp, identity_like(a) - exact_product(p, a));
        return off_columns + exact_product(pt, off_rows - transpose(p_dp));
      }));
}

Tensor cholesky(const Tensor& a, const CholeskyOptions& options) {
  const Tensor lower = record(
      "cholesky", primitives::cholesky_factor(symmetric_value("cholesky", a)),
      wrt(a, [](const Tensor& dl, const Tensor& l) {
        const Tensor inner = tril(exact_product(transpose(l), dl)) * (1 - 0.5 * identity_like(l));
        return symmetrized(solve_triangular(
            l, solve_triangular(transpose(l), inner, {.upper = true}), {.left = false}));
      }));
  return options.upper ? transpose(lower) : lower;
}

QR qr(const Tensor& input) {
  const Tensor a = as_matrices("qr", input);
  const auto factors = primitives::qr_factors(a);
  note_free_signs();
  const Tensors results = record(
      "qr", {factors[0], factors[1]}, {a}, [](const Tensors& dys, const Tensors& ys) -> Tensors {
        const Tensor &q = ys[0], &r = ys[1], &dr = dys[1];
        const Size k = r.size(-2);
        if (r.size(-1) == k) return {tall_qr_backward(dys[0], dr, q, r)};
        // A wide matrix is a square one, and further columns that q merely rotates.
        const Tensor d_rest = slice(dr, -1, k);
        const Tensor dq =
            dys[0] + exact_product(exact_product(q, slice(r, -1, k)), transpose(d_rest));
        return {cat({tall_qr_backward(dq, slice(dr, -1, 0, k), q, slice(r, -1, 0, k)),
                     exact_product(q, d_rest)},
                    -1)};
      });
  return {results[0], results[1]};
}

Eigensystem eigh(const Tensor& a) {
  const auto factors = primitives::symmetric_eigen(symmetric_value("eigh", a), true);
  note_free_signs();
  const Tensors results = record(
      "eigh", {factors[0], factors[1]}, {a},
      [](const Tensors& dys, const Tensors& ys, const Needs& needs) -> Tensors {
        const Tensor& vectors = ys[1];
        Tensor inner = diag_embed(dys[0]);
        if (needs.outputs[1]) {
          inner += unless_idle(idle_pairs(all(dys[1] == 0, -2), dys[0]),
                               exact_product(transpose(vectors), dys[1]), gaps(ys[0]));
        }
        return {symmetrized(exact_product(exact_product(vectors, inner), transpose(vectors)))};
      });
  return {results[0], results[1]};
}

Tensor eigvalsh(const Tensor& a) {
  if (a.tracked() && is_recording()) return eigh(a).eigenvalues;
  return record("eigvalsh", primitives::symmetric_eigen(symmetric_value("eigvalsh", a), false)[0]);
}

SVD svd(const Tensor& input) {
  const Tensor a = as_matrices("svd", input);
  const auto factors = primitives::singular_factors(a, true);
  note_free_signs();
  const Tensors results = record("svd", {factors[0], factors[1], factors[2]}, {a}, svd_backward);
  return {results[0], results[1], results[2]};
}

Tensor svdvals(const Tensor& input) {
  const Tensor a = as_matrices("svdvals", input);
  if (a.tracked() && is_recording()) return svd(a).s;
  return record("svdvals", primitives::singular_factors(a, false)[1]);
}

}  // namespace spool::linalg
