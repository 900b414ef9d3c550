#include <algorithm>
#include <cmath>
#include <numeric>

#include <spool/tensor/detail/blas_call.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/linalg/lapack.hpp>
#include <spool/tensor/kernels/linalg/small_matrices.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/xtensor_blas.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels {
namespace {

using detail::fail;

/// The workspace of the largest matrix still has a size that LAPACK's 32-bit integers can hold.
constexpr Size most_elements = Size{1} << 28;

/// A batch of column-major matrices, which LAPACK may overwrite.
class Stack {
 public:
  explicit Stack(const Tensor& x) : Stack(batch_of(x), x.size(-2), x.size(-1), x.dtype()) {
    copy_into(storage_, transposed(x));
  }

  Stack(const Shape& batch, Size rows, Size columns, DType dtype) : batch_(batch) {
    if (Shape{rows, columns}.numel() > most_elements) {
      fail("linalg: a [{}, {}] matrix is past the limit of {} elements", rows, columns,
           most_elements);
    }
    Shape shape = batch;
    shape.push_back(columns);
    shape.push_back(rows);
    storage_ = uninitialized(shape, dtype);
    size_ = rows * columns;
  }

  /// Another stack for the same batch.
  Stack sibling(Size rows, Size columns) const { return {batch_, rows, columns, dtype()}; }

  int rows() const { return static_cast<int>(storage_.size(-1)); }
  int columns() const { return static_cast<int>(storage_.size(-2)); }
  int leading() const { return std::max(rows(), 1); }
  Size count() const { return batch_.numel(); }
  DType dtype() const { return storage_.dtype(); }

  template <class T>
  std::span<T> matrix(Size index) const {
    return {writable<T>(storage_) + index * size_, static_cast<std::size_t>(size_)};
  }

  std::string name(Size index) const {
    return batch_.empty() ? "the matrix"
                          : fmt::format("matrix {} of the batch", position_of(index, batch_));
  }

  Tensor matrices() const { return packed(transposed(storage_)); }
  Tensor vectors() const { return selected(storage_, batch_.size(), 0); }
  Tensor scalars() const { return reshaped(storage_, batch_); }

 private:
  Shape batch_;
  Tensor storage_;
  /// Of one matrix.
  Size size_;
};

/// Calls `body(index, a, results...)` on each finite matrix, and gives the others NaN results.
void for_each_matrix(const auto& body, const Stack& a, const std::same_as<Stack> auto&... results) {
  with_float(a.dtype(), [&]<class T>(T) {
    parallel_for(
        a.count(), Size{a.rows()} * a.columns() * a.columns() + 100, [&](Size begin, Size end) {
          const detail::BlasCall call;
          for (Size i = begin; i < end; ++i) {
            if (std::ranges::count_if(a.matrix<T>(i),
                                      [](T value) { return !std::isfinite(value); }) == 0) {
              body(i, a.matrix<T>(i).data(), results.template matrix<T>(i).data()...);
            } else {
              for (const Stack* stack : {&a, &results...})
                std::ranges::fill(stack->matrix<T>(i), std::numeric_limits<T>::quiet_NaN());
            }
          }
        });
  });
}

bool is_small(int order, int columns = 1) {
  return order <= small::largest_order && columns <= small::largest_order;
}

/// Returns false if the matrix is singular.
template <class T>
bool factor_lu(int n, T* a, int* pivots) {
  if (!is_small(n)) return cxxlapack::getrf<int>(n, n, a, n, pivots) == 0;
  return with_short_length(n, [=](auto order) { return small::factor_lu(order, a, pivots); });
}

/// Calls a routine twice: to ask how much workspace it wants, and then with that much. For a small
/// matrix, it is given plenty at once.
template <class T>
int with_workspace(const Stack& matrices, const auto& routine) {
  T wanted = 16 * small::largest_order * small::largest_order;
  if (!is_small(matrices.rows(), matrices.columns())) routine(&wanted, -1);
  // A float may have rounded the size down.
  const int size = static_cast<int>(static_cast<double>(wanted) * (1 + 1e-6)) + 1;
  const Scratch<T> workspace(size);
  return routine(workspace.data(), size);
}

/// Writes one of LAPACK's eigenvectors, whose largest element is real, such that this is positive.
/// `sign` is that of the eigenvalue's imaginary part; such a pair keeps its two parts side by side.
template <class T>
void write_eigenvector(Size n, const T* column, int sign, T* real, T* imag) {
  const T* first = sign < 0 ? column - n : column;
  T anchor = 0;
  for (Size i = 0; i < n; ++i) {
    real[i] = first[i];
    imag[i] = sign == 0 ? 0 : static_cast<T>(sign) * first[n + i];
    if (imag[i] == 0 && std::abs(real[i]) > std::abs(anchor)) anchor = real[i];
  }
  for (Size i = 0; i < n && anchor < 0; ++i) {
    real[i] = -real[i];
    imag[i] = -imag[i];
  }
}

}  // namespace

Tensor lu_solve(std::string_view op, const Tensor& a, const Tensor& b) {
  const Stack factors(a), solutions(b);
  const int n = factors.rows(), columns = solutions.columns(), leading = factors.leading();
  const auto solve = [&]<class T>(Size index, T* lu, T* x) {
    const Scratch<int> pivots(n);
    if (!factor_lu(n, lu, pivots.data())) fail("{}: {} is singular", op, factors.name(index));
    if (is_small(n, columns)) {
      with_short_length(n, [&](auto order) {
        for (Size k = 0; k < columns; ++k) small::solve_by_lu(order, lu, pivots.data(), x + k * n);
      });
    } else {
      cxxlapack::getrs<int>('N', n, columns, lu, leading, pivots.data(), x, leading);
    }
  };
  for_each_matrix(solve, factors, solutions);
  return solutions.matrices();
}

Tensor triangular_solve(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal) {
  const Stack solutions(b);
  const int n = solutions.rows(), columns = solutions.columns(), leading = solutions.leading();
  // The triangles are only read, so they stay as they lie: in columns, or else in rows.
  const bool is_in_columns = array_of(transposed(a)).contiguous;
  const Tensor triangles = is_in_columns ? a : packed(a);
  const auto half = upper == is_in_columns ? cxxblas::Upper : cxxblas::Lower;
  const auto turn = is_in_columns ? cxxblas::NoTrans : cxxblas::Trans;
  const auto diagonal = unit_diagonal ? cxxblas::Unit : cxxblas::NonUnit;
  // Substitution always ends, and must ignore a NaN in the other triangle.
  with_float(a.dtype(), [&]<class T>(T) {
    const detail::BlasCall call;
    for (Size index = 0, count = solutions.count(); index < count; ++index) {
      const T* triangle = elements<T>(triangles) + index * n * n;
      T* x = solutions.matrix<T>(index).data();
      for (Size i = 0; i < n && !unit_diagonal; ++i) {
        if (triangle[i * n + i] != 0) continue;
        fail("solve_triangular: {} is singular: element {} of its diagonal is 0",
             solutions.name(index), i);
      }
      if (is_small(n, columns)) {
        const auto at = [=](Size i, Size j) {
          return triangle[is_in_columns ? j * n + i : i * n + j];
        };
        for (Size k = 0; k < columns; ++k)
          small::substitute(n, at, upper, unit_diagonal, x + k * n);
      } else if (columns == 1) {
        cxxblas::trsv<int>(cxxblas::ColMajor, half, turn, diagonal, n, triangle, leading, x, 1);
      } else {
        cxxblas::trsm<int>(cxxblas::ColMajor, cxxblas::Left, half, turn, diagonal, n, columns, T{1},
                           triangle, leading, x, leading);
      }
    }
  });
  return solutions.matrices();
}

std::array<Tensor, 2> log_determinant(const Tensor& a) {
  const Stack factors(a), signs = factors.sibling(1, 1), logs = factors.sibling(1, 1);
  const int n = factors.rows();
  const auto factor = [&]<class T>(Size, T* lu, T* sign, T* log_size) {
    const Scratch<int> pivots(n);
    const bool is_singular = !factor_lu(n, lu, pivots.data());
    *sign = is_singular ? 0 : 1;
    double total = is_singular ? -std::numeric_limits<double>::infinity() : 0;
    for (Size i = 0; i < n && !is_singular; ++i) {
      if ((lu[i * n + i] < 0) != (pivots[i] != i + 1)) *sign = -*sign;
      total += std::log(std::abs(double{lu[i * n + i]}));
    }
    *log_size = static_cast<T>(total);
  };
  for_each_matrix(factor, factors, signs, logs);
  return {signs.scalars(), logs.scalars()};
}

void check_symmetric(std::string_view op, const Tensor& a) {
  // Read in columns, the copy of a transpose lies as `a` does, and so is quick to make.
  const Stack stack(transposed(a));
  const Size n = stack.rows();
  const auto check = [&]<class T>(Size index, const T* matrix) {
    T largest = 0;
    for (Size i = 0; i < n * n; ++i) largest = std::max(largest, std::abs(matrix[i]));
    for (Size row = 0; row < n; ++row) {
      for (Size column = 0; column < row; ++column) {
        const T lower = matrix[row * n + column], upper = matrix[column * n + row];
        if (std::abs(lower - upper) <= largest / 100) continue;
        fail("{}: {} is not symmetric: [{}, {}] is {} but [{}, {}] is {}", op, stack.name(index),
             row, column, lower, column, row, upper);
      }
    }
  };
  for_each_matrix(check, stack);
}

Tensor cholesky_factor(const Tensor& a) {
  const Stack factors(a);
  const int n = factors.rows();
  const auto factor = [&]<class T>(Size index, T* lower) {
    const int order =
        is_small(n) ? small::factor_cholesky(n, lower) : cxxlapack::potrf<int>('L', n, lower, n);
    if (order != 0) {
      fail(
          "cholesky: {} is not positive definite from its leading minor of order {}; try adding a "
          "small multiple of eye(n)",
          factors.name(index), order);
    }
    for (Size column = 0; column < n; ++column) std::fill_n(lower + column * n, column, T{0});
  };
  for_each_matrix(factor, factors);
  return factors.matrices();
}

std::array<Tensor, 2> qr_factors(const Tensor& a) {
  const Stack input(a);
  const int m = input.rows(), n = input.columns(), k = std::min(m, n);
  const Stack qs = input.sibling(m, k), rs = input.sibling(k, n);
  const auto factor = [&]<class T>(Size, T* matrix, T* q, T* r) {
    const Scratch<T> scales(k);
    const auto is_ordinary = [](T x) {
      return x == 0 || (std::abs(x) > 1e-8 && std::abs(x) < 1e8);
    };
    const bool is_plain = is_small(m, n) && std::all_of(matrix, matrix + Size{m} * n, is_ordinary);
    if (is_plain) {
      small::factor_qr(m, n, matrix, scales.data());
    } else {
      with_workspace<T>(input, [&](T* work, int size) {
        return cxxlapack::geqrf<int>(m, n, matrix, m, scales.data(), work, size);
      });
    }
    for (Size column = 0; column < n; ++column) {
      for (Size row = 0; row < k; ++row)
        r[column * k + row] = row <= column ? matrix[column * m + row] : 0;
    }
    if (is_plain) return small::form_q(m, k, matrix, scales.data(), q);
    std::copy_n(matrix, Size{m} * k, q);
    with_workspace<T>(input, [&](T* work, int size) {
      return cxxlapack::orgqr<int>(m, k, k, q, m, scales.data(), work, size);
    });
  };
  if (k > 0) for_each_matrix(factor, input, qs, rs);
  return {qs.matrices(), rs.matrices()};
}

std::array<Tensor, 2> lu_factors(const Tensor& a) {
  const Stack factors(a);
  const int n = factors.rows();
  Shape shape = batch_of(a);
  shape.push_back(n);
  const Tensor pivots = filled(shape, Size{1}, DType::i64);
  const auto factor = [&]<class T>(Size index, T* lu) {
    const Scratch<int> swaps(n);
    if (!factor_lu(n, lu, swaps.data())) fail("lu_factor: {} is singular", factors.name(index));
    std::copy_n(swaps.data(), n, writable<Size>(pivots) + index * n);
  };
  for_each_matrix(factor, factors);
  return {factors.matrices(), pivots};
}

std::array<Tensor, 4> general_eigen(const Tensor& a, bool vectors) {
  const Stack input(a);
  const int n = input.rows(), kept = vectors ? n : 0;
  const Stack reals = input.sibling(n, 1), imags = input.sibling(n, 1),
              real_vectors = input.sibling(n, kept), imag_vectors = input.sibling(n, kept);
  const auto factor = [&]<class T>(Size index, T* matrix, T* real, T* imag, T* v_real, T* v_imag) {
    const Scratch<T> x(n), y(n), columns(Size{n} * kept + 1);
    const int status = with_workspace<T>(input, [&](T* work, int size) {
      return cxxlapack::geev<int>('N', vectors ? 'V' : 'N', n, matrix, n, x.data(), y.data(),
                                  columns.data(), 1, columns.data(), n, work, size);
    });
    if (status != 0) fail("eig: the iteration did not converge for {}", input.name(index));
    const Scratch<Size> order(n);
    std::iota(order.data(), order.data() + n, 0);
    std::ranges::sort(order.data(), order.data() + n, {},
                      [&](Size k) { return std::tuple(x[k], y[k], k); });
    for (Size place = 0; place < n; ++place) {
      const Size k = order[place];
      real[place] = x[k];
      imag[place] = y[k];
      if (vectors)
        write_eigenvector(n, columns.data() + k * n, (y[k] > 0) - (y[k] < 0), v_real + place * n,
                          v_imag + place * n);
    }
  };
  if (n > 0) for_each_matrix(factor, input, reals, imags, real_vectors, imag_vectors);
  return {reals.vectors(), imags.vectors(), real_vectors.matrices(), imag_vectors.matrices()};
}

std::array<Tensor, 2> symmetric_eigen(const Tensor& a, bool vectors) {
  const Stack input(a), values = input.sibling(input.rows(), 1);
  const int n = input.rows();
  const auto factor = [&]<class T>(Size index, T* matrix, T* eigenvalues) {
    const Scratch<int> integers(5 * n + 3);
    const int status = with_workspace<T>(input, [&](T* work, int size) {
      return cxxlapack::syevd<int>(vectors ? 'V' : 'N', 'L', n, matrix, n, eigenvalues, work, size,
                                   integers.data(), 5 * n + 3);
    });
    if (status != 0) fail("eigh: the iteration did not converge for {}", input.name(index));
  };
  if (n > 0) for_each_matrix(factor, input, values);
  return {values.vectors(), vectors ? input.matrices() : input.sibling(0, 0).matrices()};
}

std::array<Tensor, 3> singular_factors(const Tensor& a, bool vectors) {
  const Stack input(a);
  const int m = input.rows(), n = input.columns(), k = std::min(m, n), kept = vectors ? k : 0;
  const Stack us = input.sibling(m, kept), values = input.sibling(k, 1),
              vhs = input.sibling(kept, n);
  const auto factor = [&]<class T>(Size index, T* matrix, T* u, T* s, T* vh) {
    const Scratch<int> integers(8 * Size{k});
    const int status = with_workspace<T>(input, [&](T* work, int size) {
      return cxxlapack::gesdd<int>(vectors ? 'S' : 'N', m, n, matrix, m, s, u, m, vh, k, work, size,
                                   integers.data());
    });
    if (status != 0) fail("svd: the iteration did not converge for {}", input.name(index));
  };
  if (k > 0) for_each_matrix(factor, input, us, values, vhs);
  return {us.matrices(), values.vectors(), vhs.matrices()};
}

}  // namespace spool::kernels
