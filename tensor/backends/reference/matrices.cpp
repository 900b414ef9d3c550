// Products and factorisations. Where a matrix does not factor, the CPU words the error.

#include <numbers>

#include <spool/tensor/backends/reference/values.hpp>
#include <spool/tensor/detail/blas_call.hpp>

// This follows xtensor_headers.hpp, which mends what it includes.
#include <xtensor-blas/xlinalg.hpp>

namespace spool::detail::reference {
namespace {

using Matrix = xt::xtensor<double, 2>;

Matrix matrix_at(const Tensor& x, Size index) {
  const auto all = with_sizes(values_of<double>(x), batch_of(x).numel(), x.size(-2), x.size(-1));
  return xt::view(all, index);
}

bool is_finite(const Matrix& a) { return xt::all(xt::isfinite(a)); }

/// The results for a batch of matrices, one matrix at a time. They are NaN until they are set.
class Batch {
 public:
  Batch(const Tensor& a, const Shape& each)
      : shape_(batch_of(a)), dtype_(a.dtype()), area_(each.numel()) {
    for (const Size size : each) shape_.push_back(size);
    values_ = blank<double>(shape_) + std::nan("");
  }

  void set(Size index, const xt::xarray<double>& result) {
    std::copy_n(result.data(), area_, values_.data() + index * area_);
  }
  Tensor finish() const { return rounded(values_, shape_, dtype_); }

 private:
  Shape shape_;
  DType dtype_;
  Size area_;
  Flat<double> values_;
};

/// Calls `body(index, matrix)` on each finite matrix. Returns false if LAPACK or `body` refuses
/// one, or if there is nothing to factor.
bool factor_each(const Tensor& a, const auto& body) try {
  const BlasCall call;
  for (Size index = 0; a.numel() > 0 && index < batch_of(a).numel(); ++index) {
    if (const Matrix matrix = matrix_at(a, index); is_finite(matrix)) body(index, matrix);
  }
  return a.numel() > 0;
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace

Tensor Reference::batched_product(const Tensor& a, const Tensor& b, const Shape& batch) {
  const Size m = a.size(-2), k = a.size(-1), n = b.size(-1);
  if (a.numel() == 0 || b.numel() == 0) return filled(with_matrix(batch, m, n), 0.0, a.dtype());
  const Tensor left = expanded(a, with_matrix(batch, m, k)),
               right = expanded(b, with_matrix(batch, k, n));
  Batch products(left, {m, n});
  const BlasCall call;
  for (Size index = 0; index < batch.numel(); ++index)
    products.set(index, xt::linalg::dot(matrix_at(left, index), matrix_at(right, index)));
  return products.finish();
}

// By its definition, with one column of the transform's matrix at a time.
std::array<Tensor, 2> Reference::fourier_rows(const Tensor& real, const Tensor& imag) {
  if (real.numel() == 0) return {value_of(real), value_of(imag)};
  const Size n = real.size(-1), rows = real.numel() / n;
  const Matrix a = with_sizes(values_of<double>(real), rows, n),
               b = with_sizes(values_of<double>(imag), rows, n);
  const Flat<double> angles =
      xt::arange<double>(n) * (2 * std::numbers::pi / static_cast<double>(n));
  const Flat<double> cosines = xt::cos(angles), sines = xt::sin(angles);
  Flat<double> first = blank<double>(real.shape()), second = first, c = cosines, s = sines;
  const BlasCall call;
  for (Size k = 0; k < n; ++k) {
    for (Size j = 0; j < n; ++j)
      std::tie(c[j], s[j]) = std::pair(cosines[j * k % n], sines[j * k % n]);
    xt::view(first, xt::range(k, rows * n, n)) = xt::linalg::dot(a, c) + xt::linalg::dot(b, s);
    xt::view(second, xt::range(k, rows * n, n)) = xt::linalg::dot(b, c) - xt::linalg::dot(a, s);
  }
  return {rounded(first, real.shape(), real.dtype()), rounded(second, real.shape(), real.dtype())};
}

Tensor Reference::lu_solve(std::string_view op, const Tensor& a, const Tensor& b) {
  Batch solutions(a, {b.size(-2), b.size(-1)});
  const auto solve = [&](Size index, const Matrix& matrix) {
    solutions.set(index, xt::linalg::solve(matrix, matrix_at(b, index)));
  };
  return b.numel() > 0 && factor_each(a, solve) ? solutions.finish() : Backend::lu_solve(op, a, b);
}

// xtensor-blas's own solves only the first column.
Tensor Reference::triangular_solve(const Tensor& a, const Tensor& b, bool upper,
                                   bool unit_diagonal) {
  const Size n = a.size(-1);
  Batch solutions(a, {n, b.size(-1)});
  for (Size index = 0; b.numel() > 0 && index < batch_of(a).numel(); ++index) {
    const Matrix triangle = matrix_at(a, index);
    Matrix x = matrix_at(b, index);
    for (Size step = 0; step < n; ++step) {
      const auto place = [=](Size turn) { return upper ? n - 1 - turn : turn; };
      const Size i = place(step);
      if (!unit_diagonal && triangle(i, i) == 0)
        return Backend::triangular_solve(a, b, upper, unit_diagonal);
      auto row = xt::view(x, i);
      for (Size earlier = 0; earlier < step; ++earlier)
        xt::noalias(row) -= triangle(i, place(earlier)) * xt::view(x, place(earlier));
      if (!unit_diagonal) row /= triangle(i, i);
    }
    solutions.set(index, x);
  }
  return solutions.finish();
}

std::array<Tensor, 2> Reference::log_determinant(const Tensor& a) {
  Batch signs(a, {}), logarithms(a, {});
  const auto factor = [&](Size index, const Matrix& matrix) {
    const auto [sign, logarithm] = xt::linalg::slogdet(matrix);
    signs.set(index, sign);
    logarithms.set(index, logarithm);
  };
  if (!factor_each(a, factor)) return Backend::log_determinant(a);
  return {signs.finish(), logarithms.finish()};
}

Tensor Reference::cholesky_factor(const Tensor& a) {
  Batch factors(a, {a.size(-1), a.size(-1)});
  const auto factor = [&](Size index, const Matrix& matrix) {
    factors.set(index, xt::linalg::cholesky(matrix));
  };
  return factor_each(a, factor) ? factors.finish() : Backend::cholesky_factor(a);
}

std::array<Tensor, 2> Reference::qr_factors(const Tensor& a) {
  const Size m = a.size(-2), n = a.size(-1), k = std::min(m, n);
  Batch qs(a, {m, k}), rs(a, {k, n});
  const auto factor = [&](Size index, const Matrix& matrix) {
    const auto [q, r] = xt::linalg::qr(matrix);
    qs.set(index, q);
    rs.set(index, r);
  };
  if (!factor_each(a, factor)) return Backend::qr_factors(a);
  return {qs.finish(), rs.finish()};
}

std::array<Tensor, 2> Reference::symmetric_eigen(const Tensor& a, bool vectors) {
  const Size n = a.size(-1);
  Batch all_values(a, {n}), all_vectors(a, {n, n});
  const auto factor = [&](Size index, const Matrix& matrix) {
    const auto [values, columns] = xt::linalg::eigh(matrix);
    all_values.set(index, values);
    all_vectors.set(index, columns);
  };
  if (!factor_each(a, factor)) return Backend::symmetric_eigen(a, vectors);
  return {all_values.finish(), all_vectors.finish()};
}

std::array<Tensor, 3> Reference::singular_factors(const Tensor& a, bool vectors) {
  const Size m = a.size(-2), n = a.size(-1), k = std::min(m, n);
  Batch us(a, {m, k}), values(a, {k}), vhs(a, {k, n});
  const auto factor = [&](Size index, const Matrix& matrix) {
    const auto [u, s, vh] = xt::linalg::svd(matrix, false);
    us.set(index, u);
    values.set(index, s);
    vhs.set(index, vh);
  };
  if (!factor_each(a, factor)) return Backend::singular_factors(a, vectors);
  return {us.finish(), values.finish(), vhs.finish()};
}

}  // namespace spool::detail::reference
