#include <algorithm>
#include <cctype>
#include <limits>
#include <optional>

#include <spool/tensor/detail/blas_call.hpp>
#include <spool/tensor/kernels/products/blas.hpp>
#include <spool/tensor/kernels/xtensor_blas.hpp>

// OpenBLAS's own header clashes with xtensor-blas.
extern "C" {
char* openblas_get_corename();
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

}  // namespace

std::string blas_description() { return openblas_get_config(); }

Size blas_vector_bytes(std::string_view core) {
  // A build for one processor gives the name in capitals.
  const auto is = [core](std::string_view name) {
    return std::ranges::equal(core, name, {}, [](unsigned char c) { return std::tolower(c); });
  };
  if (is("skylakex") || is("cooperlake") || is("sapphirerapids")) return 64;
  if (is("haswell") || is("zen")) return 32;
  return 16;
}

Size blas_vector_bytes() {
  static const Size bytes = blas_vector_bytes(openblas_get_corename());
  return bytes;
}

template <class T>
bool suits_blas(const Product<T>& product) {
  return layout_of(product.a) && layout_of(product.b) && layout_of(product.result);
}

template <class T>
void multiply_with_blas(const Product<T>& product) {
  const auto& [a, b, c, start] = product;
  for (Size row = 0; start.data != c.data && row < c.rows; ++row) {
    if (start.column_stride == 1) {
      std::copy_n(start.at(row, 0), c.columns, c.at(row, 0));
    } else if (start.data != nullptr) {
      std::fill_n(c.at(row, 0), c.columns, T{*start.at(row, 0)});
    }
  }
  const detail::BlasCall call;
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
