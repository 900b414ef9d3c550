#include <spool/autograd/ops/detail/matrices.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::linalg {

using namespace detail::matrices;

namespace {

/// Beyond this condition number, a second derivative by the inverse loses too many digits.
constexpr double well_conditioned = 1e5;

/// At each place of the last axis, the product of the other values. It needs no division.
Tensor products_of_others(const Tensor& values) {
  const auto of_earlier = [](const Tensor& x) { return cumprod(pad(x, {1, -1}, 1), -1); };
  return of_earlier(values) * flip(of_earlier(flip(values, -1)), -1);
}

/// The derivatives of `det` are products of singular values, whether or not some are zero or equal.
struct DiagonalForm {
  explicit DiagonalForm(const Tensor& a) : factors(svd(a)) {}

  Tensor cofactors() const { return turned_back(diag_embed(products_of_others(factors.s))); }

  Tensor cofactors_along(const Tensor& change) const {
    const Tensor turned =
        exact_product(exact_product(transpose(factors.u), change), transpose(factors.vh));
    const Tensor is_diagonal = detail::DeviceOf(turned).eye(turned.size(-1), DType::boolean);
    const Tensor pairs =
        where(is_diagonal, 0, products_of_others(where(is_diagonal, 1, as_row(factors.s))));
    return turned_back(diag_embed(sum(pairs * as_row(diagonal(turned, 0, -2, -1)), -1)) -
                       pairs * transpose(turned));
  }

  Tensor turned_back(const Tensor& inner) const {
    const Tensor sign = primitives::log_determinant(exact_product(factors.u, factors.vh))[0];
    return as_matrix(sign) * exact_product(exact_product(factors.u, inner), factors.vh);
  }

  SVD factors;
};

/// `usual` of most matrices of a batch, and `careful` of the hard ones.
Tensor by_difficulty(const Tensor& is_hard, const Tensor& a, const auto& usual,
                     const auto& careful) {
  Tensor result = usual(identity_where(is_hard, a));
  if (!primitives::holds_anywhere(is_hard)) return result;
  return where(as_matrix(is_hard), careful(DiagonalForm(identity_where(!is_hard, a))), result);
}

Tensor largest_row_sum(const Tensor& a) { return amax(sum(abs(a), -1), -1); }

Tensor has_ties(const Tensor& a) {
  const Tensor values = svdvals(a);
  return any(slice(values, -1, 1) > (1 - 1e-8) * slice(values, -1, 0, -1), -1);
}

/// The derivative of `det`, in f64.
Tensor cofactors(const Tensor& a, const Tensor& determinant) {
  if (a.numel() == 0) return detail::value_of(a);
  // A determinant and an inverse from the same LU factors have errors that cancel.
  const Tensor is_singular = (abs(determinant) < 1e-290) | isinf(determinant);
  Tensor inverse;
  const auto by_inverse = [&](const Tensor& regular) {
    inverse = inv(regular);
    return as_matrix(where(is_singular, 0, determinant)) * transpose(inverse);
  };
  const Tensor value = by_difficulty(is_singular, detail::value_of(a), by_inverse,
                                     [](const DiagonalForm& form) { return form.cofactors(); });
  const auto backward = [=](const Tensor& change, const Tensor& c) {
    const Tensor condition = largest_row_sum(detail::value_of(a)) * largest_row_sum(inverse);
    const auto usual = [&](const Tensor& along) {
      return [&c, along](const Tensor& regular) {
        const Tensor b = transpose(inv(regular));
        return c * as_matrix(sum(b * along, {-2, -1})) -
               exact_product(exact_product(c, transpose(along)), b);
      };
    };
    const auto careful = [&](const DiagonalForm& form) { return form.cofactors_along(change); };
    const Tensor is_hard = is_singular | (condition > well_conditioned);
    if (!detail::creates_graph() || !primitives::holds_anywhere(is_hard))
      return by_difficulty(is_hard, a, usual(change), careful);
    // Equal singular values leave the SVD without a derivative, so the inverse gives the next one.
    const Tensor is_tied = is_hard & !is_singular & has_ties(detail::value_of(a));
    const Tensor fixed = where(as_matrix(is_tied), detail::value_of(a), a);
    const Tensor slopes = usual(detail::value_of(change))(identity_where(!is_tied, a));
    return by_difficulty(is_hard, fixed, usual(change), careful) +
           where(as_matrix(is_tied), slopes - detail::value_of(slopes), 0);
  };
  return record("cofactors", value, wrt(a, backward));
}

}  // namespace

Tensor det(const Tensor& input) {
  const Tensor given = as_squares("det", input);
  // In f32 the logarithm would cost the determinant several digits.
  const Tensor a = to(given, DType::f64);
  const auto [sign, log_size] = primitives::log_determinant(a);
  const Tensor value = sign * exp(log_size);
  const auto backward = [a, value](const Tensor& dy) {
    return as_matrix(dy) * cofactors(a, value);
  };
  return to(record("det", value, wrt(a, backward)), given.dtype());
}

SignedLog slogdet(const Tensor& input) {
  const Tensor a = as_squares("slogdet", input);
  const auto [sign, log_size] = primitives::log_determinant(a);
  return {sign, record("slogdet", log_size, wrt(a, [a, sign = sign](const Tensor& dy) {
                         // A singular matrix is no error in a batch whose loss does not use it.
                         return as_matrix(dy) *
                                transpose(inv(identity_where((sign == 0) & (dy == 0), a)));
                       }))};
}

}  // namespace spool::linalg
