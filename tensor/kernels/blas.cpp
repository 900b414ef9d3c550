#include <algorithm>
#include <limits>
#include <optional>

#include <spool/tensor/kernels/blas.hpp>
#include <spool/tensor/kernels/xtensor_blas.hpp>

// OpenBLAS's own header clashes with xtensor-blas.
extern "C" {
void openblas_set_num_threads(int count);
int openblas_get_parallel();
char* openblas_get_config();
}

namespace spool::kernels {
namespace {

struct Layout {
  cxxblas::Transpose transpose;
  int leading;
};

template <class T>
std::optional<Layout> layout_of(const Matrix<T>& m) {
  constexpr Size largest = std::numeric_limits<int>::max();
  if (std::max({m.rows, m.columns, m.row_stride, m.column_stride}) > largest) return std::nullopt;
  if ((m.column_stride == 1 || m.columns == 1) && (m.row_stride >= m.columns || m.rows == 1)) {
    return Layout{cxxblas::NoTrans, static_cast<int>(std::max(m.row_stride, m.columns))};
  }
  if ((m.row_stride == 1 || m.rows == 1) && (m.column_stride >= m.rows || m.columns == 1)) {
    return Layout{cxxblas::Trans, static_cast<int>(std::max(m.column_stride, m.rows))};
  }
  return std::nullopt;
}

/// `y = m * x + beta * y`, for columns `x` and `y`.
template <class T>
void gemv(const Matrix<const T>& m, const Matrix<const T>& x, T beta, const Matrix<T>& y) {
  const Layout layout = layout_of(m).value();
  const Matrix stored = layout.transpose == cxxblas::Trans ? m.transposed() : m;
  const auto step = [](const auto& column) {
    return static_cast<int>(std::max<Size>(column.row_stride, 1));
  };
  cxxblas::gemv<int>(cxxblas::RowMajor, layout.transpose, static_cast<int>(stored.rows),
                     static_cast<int>(stored.columns), T{1}, m.data, layout.leading, x.data,
                     step(x), beta, y.data, step(y));
}

}  // namespace

BlasCall::BlasCall() {
  // The OpenMP build keeps this setting for each thread.
  thread_local const bool is_serial = (openblas_set_num_threads(1), openblas_get_parallel() == 0);
  constinit static std::mutex serial_library;
  if (is_serial) lock_ = std::unique_lock(serial_library);
}

std::string blas_description() { return openblas_get_config(); }

template <class T>
bool suits_blas(const Product<T>& product) {
  return layout_of(product.a) && layout_of(product.b) && layout_of(product.result);
}

template <class T>
void multiply_with_blas(const Product<T>& product) {
  const auto& [a, b, c, start] = product;
  const bool is_vector = c.rows == 1 || c.columns == 1;
  // Some versions of gemv scale the old contents by a zero beta, which keeps a NaN.
  for (Size row = 0; start.data != c.data && row < c.rows; ++row) {
    if (start.column_stride == 1) {
      std::copy_n(start.at(row, 0), c.columns, c.at(row, 0));
    } else if (start.data != nullptr || is_vector) {
      std::fill_n(c.at(row, 0), c.columns, start.data == nullptr ? T{0} : T{*start.at(row, 0)});
    }
  }
  const BlasCall call;
  if (c.columns == 1) return gemv(a, b, T{1}, c);
  if (c.rows == 1) return gemv(b.transposed(), a.transposed(), T{1}, c.transposed());
  const Layout left = layout_of(a).value();
  const Layout right = layout_of(b).value();
  cxxblas::gemm<int>(cxxblas::RowMajor, left.transpose, right.transpose, static_cast<int>(c.rows),
                     static_cast<int>(c.columns), static_cast<int>(a.columns), T{1}, a.data,
                     left.leading, b.data, right.leading, start.data == nullptr ? T{0} : T{1},
                     c.data, static_cast<int>(c.row_stride));
}

template bool suits_blas(const Product<float>&);
template bool suits_blas(const Product<double>&);
template void multiply_with_blas(const Product<float>&);
template void multiply_with_blas(const Product<double>&);

}  // namespace spool::kernels
