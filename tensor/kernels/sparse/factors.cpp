#include <bit>
#include <cmath>

#define EIGEN_MPL2_ONLY
// g++ 12 warns of its own AVX-512 intrinsics, wherever Eigen inlines them.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#pragma GCC diagnostic pop

#include <spool/tensor/detail/denormals.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/sparse/factors.hpp>

namespace spool::kernels {
namespace {

using detail::fail;
using Matrix = Eigen::SparseMatrix<double>;

/// Eigen counts in 32 bits.
constexpr Size most_entries = Size{1} << 28;

/// The condition number past which rounding its values might have made a singular matrix regular.
/// If none of them fills the digits of f32, they were not rounded.
double worst_condition_for(const Tensor& values) {
  const auto is_rounded = [](float x) { return (std::bit_cast<std::uint32_t>(x) & 0xf) != 0; };
  return values.dtype() == DType::f32 &&
                 std::ranges::any_of(std::span(elements<float>(values), values.numel()), is_rounded)
             ? 0x1p24
             : 0x1p48;
}

Matrix matrix_of(Size order, const Tensor& rows, const Tensor& columns, const Tensor& values) {
  const Tensor wide = converted(values, DType::f64);
  Eigen::SparseMatrix<double, Eigen::RowMajor> by_rows(order, order);
  by_rows.reserve(values.numel());
  for (Size row = 0, entry = 0; row < order; ++row) {
    by_rows.startVec(row);
    for (; entry < values.numel() && elements<Size>(rows)[entry] == row; ++entry)
      by_rows.insertBack(row, elements<Size>(columns)[entry]) = elements<double>(wide)[entry];
  }
  by_rows.finalize();
  return by_rows;
}

/// The size of the largest entry in each column. Throws if one has none; `line` says what it is.
Eigen::VectorXd largest_in_columns(const Matrix& a, std::string_view line) {
  Eigen::VectorXd largest = Eigen::VectorXd::Zero(a.cols());
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    for (Matrix::InnerIterator entry(a, j); entry; ++entry)
      largest[j] = std::max(largest[j], std::abs(entry.value()));
    if (largest[j] == 0)
      fail("solve: the sparse matrix is singular: its {} {} is all zeros", line, j);
  }
  return largest;
}

/// Whether most entries have a partner across the diagonal, and no element of that is small.
bool suits_diagonal_pivots(const Matrix& a) {
  const Matrix ones = a.unaryExpr([](double) { return 1.0; });
  return 2 * Matrix(ones.cwiseProduct(Matrix(ones.transpose()))).nonZeros() >
             a.nonZeros() + a.rows() &&
         (a.diagonal().cwiseAbs().array() >= 0.25 * largest_in_columns(a, "column").array()).all();
}

/// The order of the columns that should keep the factors sparse. That of a mesh is found as for a
/// symmetric matrix, which leaves half as much fill.
struct FillOrdering {
  using PermutationType = Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int>;

  void operator()(const Matrix& a, PermutationType& order) const {
    if (!suits_diagonal_pivots(a)) return Eigen::COLAMDOrdering<int>()(a, order);
    Eigen::AMDOrdering<int>()(a, order);
    // Eigen's two orderings have opposite conventions.
    order = PermutationType(order.inverse());
  }
};

using SparseLU = Eigen::SparseLU<Matrix, FillOrdering>;

/// Cholesky's if the matrix is symmetric and definite, and otherwise LU with pivoting.
class EigenFactors final : public Factorization {
 public:
  EigenFactors(const Matrix& a, double worst_condition) {
    if (a.rows() == 0 || !a.coeffs().allFinite()) return;
    const Matrix turned = a.transpose();
    const Eigen::VectorXd row_sizes = largest_in_columns(turned, "row");
    largest_in_columns(a, "column");
    const bool is_symmetric = Matrix(a - turned).coeffs().isZero(0);
    if (!((is_symmetric && try_cholesky(a)) || try_lu(a, row_sizes)) ||
        !(condition_of(a) < worst_condition)) {
      fail(
          "solve: the sparse matrix is singular, or too nearly so for its dtype. The equations of "
          "a "
          "mesh or a graph may lack a boundary value");
    }
  }

  Tensor solve(const Tensor& b, bool is_transposed) const override {
    if (b.numel() == 0 || (!cholesky_ && !lu_)) return filled(b.shape(), std::nan(""), b.dtype());
    const Tensor x = cast(transposed(b), DType::f64);
    Eigen::Map<Eigen::MatrixXd> columns(writable<double>(x), b.size(0), b.size(1));
    columns = solved(columns, is_transposed);
    return cast(transposed(x), b.dtype());
  }

 private:
  bool try_cholesky(const Matrix& a) {
    const double sign = a.coeff(0, 0) < 0 ? -1 : 1;
    row_scales_ = Eigen::VectorXd::Constant(a.rows(), sign);
    cholesky_ = std::make_unique<Eigen::SimplicialLLT<Matrix>>(sign * a);
    if (cholesky_->info() != Eigen::Success) cholesky_.reset();
    return cholesky_ != nullptr;
  }

  /// The choice of pivots should not depend on the units of an equation.
  bool try_lu(const Matrix& a, const Eigen::VectorXd& row_sizes) {
    row_scales_ = row_sizes.unaryExpr([](double x) { return std::ldexp(1.0, -std::ilogb(x)); });
    lu_ = std::make_unique<SparseLU>();
    lu_->setPivotThreshold(0.25);
    lu_->compute(row_scales_.asDiagonal() * a);
    return lu_->lastErrorMessage().empty() && lu_->info() == Eigen::Success;
  }

  Eigen::MatrixXd solved(const Eigen::MatrixXd& b, bool is_transposed) const {
    if (lu_ && is_transposed)
      return row_scales_.asDiagonal() * Eigen::MatrixXd(lu_->transpose().solve(b));
    const Eigen::MatrixXd scaled = row_scales_.asDiagonal() * b;
    if (lu_) return lu_->solve(scaled);
    return cholesky_->solve(scaled);
  }

  /// How far a solution moves, at worst, when each entry changes in proportion to itself. That does
  /// not depend on any units. The estimate is close for a matrix that is nearly singular.
  double condition_of(const Matrix& a) const {
    const Eigen::VectorXd probe = Eigen::VectorXd::NullaryExpr(
        a.rows(), [](Eigen::Index i) { return 0.5 + std::sin(static_cast<double>(i * i + 1)); });
    const Eigen::VectorXd x = solved(probe.cwiseQuotient(row_scales_), false);
    const Eigen::VectorXd worst_signs =
        (cholesky_ ? x : Eigen::VectorXd(solved(probe, true))).cwiseSign();
    const Eigen::VectorXd change = a.cwiseAbs() * (x.cwiseAbs() / x.lpNorm<Eigen::Infinity>());
    return solved(change.cwiseProduct(worst_signs), false)
        .cwiseAbs()
        .maxCoeff<Eigen::PropagateNaN>();
  }

  /// What the rows were multiplied by, before they were factored.
  Eigen::VectorXd row_scales_;
  std::unique_ptr<Eigen::SimplicialLLT<Matrix>> cholesky_;
  std::unique_ptr<SparseLU> lu_;
};

}  // namespace

std::shared_ptr<const Factorization> factor_sparse(Size order, const Tensor& rows,
                                                   const Tensor& columns,
                                                   const Tensor& values) try {
  if (values.numel() < order) {
    fail("solve: the sparse matrix is singular: it has {} rows, but only {} entries", order,
         values.numel());
  }
  if (values.numel() > most_entries)
    fail("solve: {} entries are past the limit of {}", values.numel(), most_entries);
  // The fill between distant unknowns decays, and would be slow to compute with in the end.
  const detail::FlushDenormals flush;
  return std::make_shared<EigenFactors>(matrix_of(order, rows, columns, values),
                                        worst_condition_for(values));
} catch (const std::bad_alloc&) {
  fail("solve: out of memory for the factors of {} rows; solvers::cg needs none", order);
}

}  // namespace spool::kernels
