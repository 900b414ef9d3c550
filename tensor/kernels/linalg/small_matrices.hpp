#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include <spool/tensor/kernels/elements.hpp>

/// The textbook factorisations, for matrices on which LAPACK would take longer to start than to
/// run. They take and give what LAPACK's routines do, in dense columns. An order `n` may be a
/// constant.
namespace spool::kernels::small {

inline constexpr int largest_order = 12;

/// `getrf`. Returns false if the matrix is singular.
template <class T>
bool factor_lu(auto n, T* a, int* pivots) {
  for (Size k = 0; k < n; ++k) {
    T* column = a + k * n;
    Size pivot = k;
    for (Size i = k + 1; i < n; ++i)
      pivot = std::abs(column[i]) > std::abs(column[pivot]) ? i : pivot;
    pivots[k] = static_cast<int>(pivot + 1);
    if (column[pivot] == 0) return false;
    for (Size j = 0; j < n; ++j) std::swap(a[j * n + k], a[j * n + pivot]);
    for (Size i = k + 1; i < n; ++i) column[i] /= column[k];
    for (Size j = k + 1; j < n; ++j) {
      for (Size i = k + 1; i < n; ++i) a[j * n + i] -= column[i] * a[j * n + k];
    }
  }
  return true;
}

/// Overwrites the vector `x` with the solution. Element `[i, j]` of the triangle is `at(i, j)`.
template <class T>
void substitute(auto n, const auto& at, bool is_upper, bool has_unit_diagonal, T* x) {
  for (Size step = 0; step < n; ++step) {
    const Size i = is_upper ? n - 1 - step : step;
    T rest = x[i];
    for (Size j = is_upper ? i + 1 : 0; j < (is_upper ? Size{n} : i); ++j) rest -= at(i, j) * x[j];
    x[i] = has_unit_diagonal ? rest : rest / at(i, i);
  }
}

/// `getrs`, for one vector.
template <class T>
void solve_by_lu(auto n, const T* lu, const int* pivots, T* x) {
  for (Size k = 0; k < n; ++k) std::swap(x[k], x[pivots[k] - 1]);
  const auto at = [=](Size i, Size j) { return lu[j * n + i]; };
  substitute(n, at, false, true, x);
  substitute(n, at, true, false, x);
}

/// `potrf`, of the lower triangle. Returns the order of the first minor that is not positive, or 0.
template <class T>
int factor_cholesky(auto n, T* a) {
  for (Size k = 0; k < n; ++k) {
    T* column = a + k * n;
    if (!(column[k] > 0)) return static_cast<int>(k + 1);
    column[k] = std::sqrt(column[k]);
    for (Size i = k + 1; i < n; ++i) column[i] /= column[k];
    for (Size j = k + 1; j < n; ++j) {
      for (Size i = j; i < n; ++i) a[j * n + i] -= column[i] * column[j];
    }
  }
  return 0;
}

/// Householder's reflection of `x` along a vector whose first element is taken to be 1.
template <class T>
void reflect(Size count, const T* vector, T scale, T* x) {
  T along = x[0];
  for (Size i = 1; i < count; ++i) along += vector[i] * x[i];
  along *= scale;
  x[0] -= along;
  for (Size i = 1; i < count; ++i) x[i] -= along * vector[i];
}

/// `geqrf`, for `[m, n]` and elements whose squares are in range.
template <class T>
void factor_qr(Size m, Size n, T* a, T* scales) {
  for (Size k = 0; k < std::min(m, n); ++k) {
    T* column = a + k * m;
    T below = 0;
    for (Size i = k + 1; i < m; ++i) below += column[i] * column[i];
    scales[k] = 0;
    // What is left of a dependent column may be far below the matrix's own rounding.
    if (below < std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon()) continue;
    const T top = column[k], diagonal = -std::copysign(std::sqrt(top * top + below), top);
    scales[k] = (diagonal - top) / diagonal;
    for (Size i = k + 1; i < m; ++i) column[i] /= top - diagonal;
    column[k] = diagonal;
    for (Size j = k + 1; j < n; ++j) reflect(m - k, column + k, scales[k], a + j * m + k);
  }
}

/// `orgqr`, for `[m, n]`, into another matrix.
template <class T>
void form_q(Size m, Size n, const T* reflectors, const T* scales, T* q) {
  for (Size j = 0; j < n; ++j) {
    for (Size i = 0; i < m; ++i) q[j * m + i] = i == j ? 1 : 0;
    for (Size k = j; k >= 0; --k) reflect(m - k, reflectors + k * m + k, scales[k], q + j * m + k);
  }
}

}  // namespace spool::kernels::small
