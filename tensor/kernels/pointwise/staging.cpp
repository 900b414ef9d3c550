#include <algorithm>

#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/pointwise/staging.hpp>
#include <spool/tensor/kernels/simd/short_rows.hpp>
#include <spool/tensor/kernels/simd/transpose.hpp>

namespace spool::kernels {
namespace {

template <class T>
[[gnu::flatten]] void copy_matrix(const Matrix<const T> from, const Matrix<T> to) {
  const auto each_row = [=](const auto& copy) {
    for (Size row = 0; row < to.rows; ++row) copy(from.at(row, 0), to.at(row, 0));
  };
  if (to.column_stride == 1 && from.column_stride == 0) {
    return each_row([=](const T* source, T* target) {
      if constexpr (std::floating_point<T>) {
        map_row([value = Lanes<T>::all(*source)] { return value; }, to.columns, std::array{target});
      } else {
        std::fill_n(target, to.columns, T{*source});
      }
    });
  }
  if constexpr (std::floating_point<T>) {
    if (to.column_stride == 1 && from.column_stride == 1) {
      return each_row([=](const T* source, T* target) {
        map_row(std::identity{}, to.columns, std::array{target}, source);
      });
    }
  }
  each_row([=](const T* source, T* target) {
    for (Size i = 0; i < to.columns; ++i)
      target[i * to.column_stride] = source[i * from.column_stride];
  });
}

/// Fills each of `count` short rows with its element of the contiguous `column`.
template <class T>
[[gnu::flatten]] void spread_column(const T* column, Size count, Size length, T* rows) {
  with_constant_below<short_row>(length, [=](auto fixed) {
    for_each_group(count, Lanes<T>::width, [=](Size first) {
      spread_lanes<decltype(fixed)::value>(Lanes<T>::load(column + first), rows + first * fixed);
    });
  });
}

}  // namespace

template <class T>
void copy_to_stage(const Matrix<const T>& from, T* stage) {
  const Size rows = from.rows, columns = from.columns;
  if (from.row_stride == 0) {
    copy_matrix<T>(from, {stage, 1, columns, columns});
    for (Size done = 1; done < rows; done *= 2)
      std::copy_n(stage, std::min(done, rows - done) * columns, stage + done * columns);
    return;
  }
  if constexpr (std::floating_point<T>) {
    if (from.row_stride == 1 && from.column_stride == 0 && columns < short_row &&
        rows >= Lanes<T>::width)
      return spread_column(from.data, rows, columns, stage);
    if (from.row_stride == 1 && from.column_stride > 1)
      return transpose(from.transposed(), stage, columns);
  }
  copy_matrix<T>(from, {stage, rows, columns, columns});
}

template <class T>
void copy_from_stage(const T* stage, const Matrix<T>& to) {
  copy_matrix<T>({stage, to.rows, to.columns, to.columns}, to);
}

template void copy_to_stage(const Matrix<const float>&, float*);
template void copy_to_stage(const Matrix<const double>&, double*);
template void copy_to_stage(const Matrix<const Size>&, Size*);
template void copy_to_stage(const Matrix<const bool>&, bool*);
template void copy_to_stage(const Matrix<const BFloat16>&, BFloat16*);
template void copy_to_stage(const Matrix<const Float16>&, Float16*);
template void copy_from_stage(const BFloat16*, const Matrix<BFloat16>&);
template void copy_from_stage(const Float16*, const Matrix<Float16>&);
template void copy_from_stage(const float*, const Matrix<float>&);
template void copy_from_stage(const double*, const Matrix<double>&);
template void copy_from_stage(const Size*, const Matrix<Size>&);
template void copy_from_stage(const bool*, const Matrix<bool>&);

}  // namespace spool::kernels
