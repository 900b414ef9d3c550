#include <algorithm>
#include <cmath>

#include <spool/tensor/detail/blas_call.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/linalg/lapack.hpp>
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
    const Size size = Size{rows()} * columns();
    return {writable<T>(storage_) + index * size, static_cast<std::size_t>(size)};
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
};

/// Calls `body(index, a, results...)` on each finite matrix, and gives the others NaN results.
void for_each_matrix(const auto& body, const Stack& a, const std::same_as<Stack> auto&... results) {
  with_float(a.dtype(), [&]<class T>(T) {
    parallel_for(
        a.count(), Size{a.rows()} * a.columns() * a.columns() + 100, [&](Size begin, Size end) {
          const detail::BlasCall call;
          for (Size i = begin; i < end; ++i) {
            if (std::ranges::all_of(a.matrix<T>(i), [](T value) { return std::isfinite(value); })) {
              body(i, a.matrix<T>(i).data(), results.template matrix<T>(i).data()...);
            } else {
              for (const Stack* stack : {&a, &results...})
                std::ranges::fill(stack->matrix<T>(i), std::numeric_limits<T>::quiet_NaN());
            }
          }
        });
  });
}

/// Calls a routine twice: to ask how much workspace it wants, and then with that much.
template <class T>
int with_workspace(const auto& routine) {
  T wanted = 0;
  routine(&wanted, -1);
  // A float may have rounded the size down.
  const int size = static_cast<int>(static_cast<double>(wanted) * (1 + 1e-6)) + 1;
  const Scratch<T> workspace(size);
  return routine(workspace.data(), size);
}

}  // namespace

Tensor lu_solve(std::string_view op, const Tensor& a, const Tensor& b) {
  const Stack factors(a), solutions(b);
  const int n = factors.rows(), leading = factors.leading();
  const auto solve = [&]<class T>(Size index, T* lu, T* x) {
    const Scratch<int> pivots(n);
    if (cxxlapack::getrf<int>(n, n, lu, leading, pivots.data()) != 0) {
      fail("{}: {} is singular", op, factors.name(index));
    }
    cxxlapack::getrs<int>('N', n, solutions.columns(), lu, leading, pivots.data(), x, leading);
  };
  for_each_matrix(solve, factors, solutions);
  return solutions.matrices();
}

Tensor triangular_solve(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal) {
  const Stack triangles(a), solutions(b);
  const int n = triangles.rows(), leading = triangles.leading();
  // Substitution always ends, and must ignore a NaN in the other triangle.
  with_float(a.dtype(), [&]<class T>(T) {
    const detail::BlasCall call;
    for (Size index = 0; index < triangles.count(); ++index) {
      const T* triangle = triangles.matrix<T>(index).data();
      for (Size i = 0; i < n && !unit_diagonal; ++i) {
        if (triangle[i * n + i] != 0) continue;
        fail("solve_triangular: {} is singular: element {} of its diagonal is 0",
             triangles.name(index), i);
      }
      cxxblas::trsm<int>(cxxblas::ColMajor, cxxblas::Left, upper ? cxxblas::Upper : cxxblas::Lower,
                         cxxblas::NoTrans, unit_diagonal ? cxxblas::Unit : cxxblas::NonUnit, n,
                         solutions.columns(), T{1}, triangle, leading,
                         solutions.matrix<T>(index).data(), leading);
    }
  });
  return solutions.matrices();
}

std::array<Tensor, 2> log_determinant(const Tensor& a) {
  const Stack factors(a), signs = factors.sibling(1, 1), logs = factors.sibling(1, 1);
  const int n = factors.rows();
  const auto factor = [&]<class T>(Size, T* lu, T* sign, T* log_size) {
    const Scratch<int> pivots(n);
    const bool is_singular = cxxlapack::getrf<int>(n, n, lu, factors.leading(), pivots.data()) != 0;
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
  const Stack stack(a);
  const Size n = stack.rows();
  const auto check = [&]<class T>(Size index, const T* matrix) {
    T largest = 0;
    for (Size i = 0; i < n * n; ++i) largest = std::max(largest, std::abs(matrix[i]));
    for (Size row = 0; row < n; ++row) {
      for (Size column = 0; column < row; ++column) {
        const T lower = matrix[column * n + row], upper = matrix[row * n + column];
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
    if (const int order = cxxlapack::potrf<int>('L', n, lower, factors.leading()); order != 0) {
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
    with_workspace<T>([&](T* work, int size) {
      return cxxlapack::geqrf<int>(m, n, matrix, m, scales.data(), work, size);
    });
    for (Size column = 0; column < n; ++column) {
      for (Size row = 0; row < k; ++row)
        r[column * k + row] = row <= column ? matrix[column * m + row] : 0;
    }
    std::copy_n(matrix, Size{m} * k, q);
    with_workspace<T>([&](T* work, int size) {
      return cxxlapack::orgqr<int>(m, k, k, q, m, scales.data(), work, size);
    });
  };
  if (k > 0) for_each_matrix(factor, input, qs, rs);
  return {qs.matrices(), rs.matrices()};
}

std::array<Tensor, 2> symmetric_eigen(const Tensor& a, bool vectors) {
  const Stack input(a), values = input.sibling(input.rows(), 1);
  const int n = input.rows();
  const auto factor = [&]<class T>(Size index, T* matrix, T* eigenvalues) {
    const Scratch<int> integers(5 * n + 3);
    const int status = with_workspace<T>([&](T* work, int size) {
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
    const int status = with_workspace<T>([&](T* work, int size) {
      return cxxlapack::gesdd<int>(vectors ? 'S' : 'N', m, n, matrix, m, s, u, m, vh, k, work, size,
                                   integers.data());
    });
    if (status != 0) fail("svd: the iteration did not converge for {}", input.name(index));
  };
  if (k > 0) for_each_matrix(factor, input, us, values, vhs);
  return {us.matrices(), values.vectors(), vhs.matrices()};
}

}  // namespace spool::kernels
