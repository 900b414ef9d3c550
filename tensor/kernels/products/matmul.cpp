#include <algorithm>

#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/products/blas.hpp>
#include <spool/tensor/kernels/products/deep_product.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/products/narrow_product.hpp>
#include <spool/tensor/kernels/products/packing.hpp>
#include <spool/tensor/kernels/products/row_product.hpp>
#include <spool/tensor/kernels/products/tiles.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels {
namespace {

/// About this many multiply-adds take as long as one simple pointwise operation.
constexpr Size products_per_operation = 16;

/// A weight keeps a packed copy for products of up to this many rows.
constexpr Size most_rows_for_packing = 64;
constexpr Size most_packed_elements = Size{1} << 22;

template <class T>
bool prefers_blas(const Product<T>& product) {
  const Size m = product.a.rows, k = product.a.columns, n = product.b.columns;
  return is_for_blas(m, k, n, blas_vector_bytes()) && suits_blas(product);
}

/// Only products that would run on tiles anyway, so that packing changes no bit of a result.
template <class T>
bool repays_packing(const Product<T>& product) {
  const auto& b = product.b;
  const bool is_small_and_in_rows = b.column_stride == 1 && b.rows * b.columns <= 8192;
  return product.a.rows > 1 && product.a.rows <= most_rows_for_packing && b.columns > 1 &&
         b.rows * b.columns <= most_packed_elements && !is_small_and_in_rows &&
         b.rows <= deepest_product && !suits_few_rows(product) && !prefers_blas(product);
}

/// Calls `body(part, its first column)` on ranges of whole panels.
template <class T, class Stored>
void share_columns(const Product<T, Stored>& product, const auto& body) {
  constexpr Size width = panel_width<T>;
  const Size n = product.b.columns;
  // With few rows, the time goes into reading `b`.
  const Size cost = (product.a.rows + 4) * product.a.columns * width / products_per_operation;
  parallel_for(divide_up(n, width), cost, [&](Size begin, Size end) {
    const Size first = begin * width;
    body(product.column_range(first, std::min(end * width, n) - first), first);
  });
}

/// Returns false if the weight keeps no panels.
template <class T>
bool multiply_by_kept_panels(const Product<T>& product, Rounding<T> rounding,
                             detail::Array& weight) {
  const Matrix<const T>& b = product.b;
  const Packed panels(weight,
                      {PackingKey::Form::panels,
                       reinterpret_cast<const std::byte*>(b.data),
                       {b.rows, b.columns, b.row_stride, b.column_stride},
                       bool(rounding)},
                      b.rows * padded<T>(b.columns) * sizeof(T), Packed::Otherwise::go_without,
                      [&](std::byte* room) { rounding.pack(b, reinterpret_cast<T*>(room)); });
  if (panels.data<T>() == nullptr) return false;
  share_columns(product, [&](const Product<T>& part, Size first) {
    rounding.multiply(part, panels.data<T>() + first * b.rows);
  });
  return true;
}

/// Up to this many multiply-adds, a product is over before a kernel could have been chosen.
constexpr Size most_in_tiny_product = 125;

/// Plain loops, for tiny matrices and for integers, which wrap.
template <class T>
void multiply_plainly(const Matrix<const T> a, const Matrix<const T> b, auto depth,
                      T* __restrict out) {
  using Total = std::conditional_t<std::integral<T>, std::uint64_t, T>;
  if (std::integral<T> && b.columns >= 8 && b.at(0, 1) == b.data + 1) {
    // Whole rows at a time, which fill vectors.
    std::fill_n(out, a.rows * b.columns, T{0});
    for (Size i = 0; i < a.rows; ++i, out += b.columns) {
      for (Size k = 0; k < depth; ++k) {
        const T factor = *a.at(i, k), *row = b.at(k, 0);
        for (Size j = 0; j < b.columns; ++j) out[j] += factor * row[j];
      }
    }
    return;
  }
  for (Size i = 0; i < a.rows; ++i) {
    for (Size j = 0; j < b.columns; ++j) {
      Total total = 0;
      for (Size k = 0; k < depth; ++k) total += Total(*a.at(i, k)) * Total(*b.at(k, j));
      *out++ = static_cast<T>(total);
    }
  }
}

/// Shares one product between threads. `b_owner` is the array in which `product.b` lies.
template <class T, class Stored>
void multiply_in_parallel(const Product<T, Stored>& product, detail::Array& b_owner) {
  const Size m = product.a.rows, k = product.a.columns, n = product.b.columns;
  if (m == 0 || n == 0) return;
  const Rounding<T> rounding(m, k, n);
  if constexpr (!Narrow<Stored>) {
    if (b_owner.is_weight() && repays_packing(product) &&
        multiply_by_kept_panels(product, rounding, b_owner))
      return;
  }
  // Rows are what pointwise ops share out too, so each thread goes on with what it has in cache.
  // But each would then pack all of a large `b`.
  if (m >= n || (m >= 96 && k * n <= Size{1} << 18)) {
    parallel_for(m, k * n / products_per_operation, [&](Size begin, Size end) {
      multiply(product.row_range(begin, end - begin), rounding);
    });
    return;
  }
  share_columns(product, [=](const auto& part, Size) { multiply(part, rounding); });
}

}  // namespace

bool is_for_blas(Size m, Size k, Size n, Size blas_bytes) {
  if (blas_bytes < vector_bytes) return false;
  // Tiles of 16-byte vectors spend too long on spreading their factors.
  const bool is_stronger = blas_bytes > vector_bytes || vector_bytes == 16;
  return is_stronger ? std::min({m, k, n}) >= 8 && m * k * n >= Size{1} << 14
                     : std::min({m, k, n}) >= 512 && m * k * n > Size{1} << 29;
}

template <class T>
void multiply(const Product<T>& product, Rounding<T> rounding) {
  if (product.a.columns > deepest_product)
    return multiply_by_halves(product, [=](const Product<T>& half) { multiply(half, rounding); });
  if (rounding) return rounding.multiply(product, nullptr);
  if (suits_row_kernel(product)) return multiply_row(product);
  if (suits_few_rows(product)) return multiply_few_rows(product);
  if (prefers_blas(product)) return multiply_with_blas(product);
  multiply_with_tiles<T>(product, nullptr);
}

template void multiply(const Product<float>&, Rounding<float>);
template void multiply(const Product<double>&, Rounding<double>);

Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch) {
  const Size m = a.size(-2), k = a.size(-1), n = b.size(-1);
  Tensor result = uninitialized(with_matrix(batch, m, n), a.dtype());
  if (result.numel() == 0) return result;
  const Strides a_strides = broadcast_strides(a, with_matrix(batch, m, k));
  const Strides b_strides = broadcast_strides(b, with_matrix(batch, k, n));
  if (a.dtype() == DType::i64 || (m * k * n <= most_in_tiny_product && !batch.empty())) {
    // Along the last axis of the batch, the offsets need not be worked out afresh.
    const Size last = batch.size() - 1, run = batch.empty() ? 1 : batch[last];
    const Size a_step = batch.empty() ? 0 : a_strides[last],
               b_step = batch.empty() ? 0 : b_strides[last];
    with_number(a.dtype(), [&]<class T>(T) {
      with_short_length(k, [&](auto depth) {
        parallel_for(batch.numel(), m * k * n + 1, [&](Size begin, Size end) {
          for (Size i = begin; i < end;) {
            Matrix left = matrix_of<T>(a), right = matrix_of<T>(b);
            left.data += offset_of(i, batch, a_strides, batch.size());
            right.data += offset_of(i, batch, b_strides, batch.size());
            for (const Size stop = std::min(end, (i / run + 1) * run); i < stop; ++i) {
              multiply_plainly<T>(left, right, depth, writable<T>(result) + i * m * n);
              left.data += a_step;
              right.data += b_step;
            }
          }
        });
      });
    });
    return result;
  }
  with_float(a.dtype(), [&]<class T>(T) {
    const auto product_at = [&](Size i) {
      Product<T> product{
          matrix_of<T>(a), matrix_of<T>(b), {writable<T>(result) + i * m * n, m, n, n}};
      product.a.data += offset_of(i, batch, a_strides, batch.size());
      product.b.data += offset_of(i, batch, b_strides, batch.size());
      return product;
    };
    if (batch.numel() == 1) return multiply_in_parallel(product_at(0), array_of(b).owner());
    const Rounding<T> rounding(m, k, n);
    parallel_for(batch.numel(), m * k * n / products_per_operation + 1, [&](Size begin, Size end) {
      for (Size i = begin; i < end; ++i) multiply(product_at(i), rounding);
    });
  });
  return result;
}

Tensor weight_product(const Tensor& x, const Tensor& weight, detail::WeightLayout layout,
                      const Tensor& bias) {
  const bool is_transposed = layout == detail::WeightLayout::out_by_in;
  Shape shape = x.shape();
  const Size n = shape[-1] = weight.size(is_transposed ? 0 : 1);
  Tensor result = uninitialized(shape, x.dtype());
  const Tensor rows = as_rows(x);
  const Tensor start = bias.defined() ? packed(bias) : Tensor();
  const auto run = [&]<class T, class Stored>(T, Stored) {
    const Matrix b = matrix_of<Stored>(weight);
    Product<T, Stored> product{matrix_of<T>(rows),
                               is_transposed ? b.transposed() : b,
                               {writable<T>(result), rows.size(0), n, n}};
    if (start.defined())
      product.start = {elements<T>(start), rows.size(0), n, start.rank() == 1 ? 0 : n, 1};
    multiply_in_parallel(product, array_of(weight).owner());
  };
  if (detail::is_narrow(weight.dtype())) {
    with_narrow(weight.dtype(), [&](auto stored) { run(float{}, stored); });
  } else {
    with_float(x.dtype(), [&](auto zero) { run(zero, zero); });
  }
  return result;
}

void add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right) {
  const Tensor a = as_rows(left);
  const Tensor b = as_rows(right);
  const bool adds = total.defined();
  if (!adds) total = uninitialized({a.size(1), b.size(1)}, a.dtype());
  with_float(total.dtype(), [&]<class T>(T) {
    const Product<T> product{matrix_of<T>(a).transposed(),
                             matrix_of<T>(b),
                             {writable<T>(total), a.size(1), b.size(1), b.size(1)}};
    multiply_in_parallel(adds ? product.accumulating() : product, array_of(b).owner());
  });
}

}  // namespace spool::kernels
