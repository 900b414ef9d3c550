#include <algorithm>

#include <spool/tensor/kernels/blas.hpp>
#include <spool/tensor/kernels/matmul.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/row_product.hpp>
#include <spool/tensor/kernels/tiles.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::kernels {
namespace {

using detail::Packing;

/// About this many multiply-adds take as long as one simple pointwise operation.
constexpr Size products_per_operation = 16;

/// A weight keeps a packed copy for products of up to this many rows.
constexpr Size most_rows_for_packing = 64;
constexpr Size most_packed_elements = Size{1} << 22;
constexpr int most_packings = 8;

template <class T>
bool prefers_blas(const Product<T>& product) {
  const Size m = product.a.rows, k = product.a.columns, n = product.b.columns;
  return is_for_blas(m, k, n, blas_vector_bytes()) && suits_blas(product);
}

/// The panels of `b`, which lies in `weight`. They are kept until the weight is next written, so
/// a recurrent layer packs once for all its steps. Threads may add packings at the same time.
template <class T>
const T* cached_panels(detail::Array& weight, const Matrix<const T>& b) {
  // A layer that runs once reads its weight twice, forward and back, and gains nothing.
  if (const std::uint8_t count = weight.products.load(std::memory_order_relaxed); count < 2) {
    weight.products.store(count + 1, std::memory_order_relaxed);
    return nullptr;
  }
  static_assert(sizeof(Packing) <= detail::pool::alignment);
  const auto panels_of = [](Packing* packing) {
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(packing) + detail::pool::alignment);
  };
  Packing wanted{.next = weight.packings.load(std::memory_order_acquire),
                 .source = reinterpret_cast<const std::byte*>(b.data),
                 .sizes_and_strides = {b.rows, b.columns, b.row_stride, b.column_stride},
                 .bytes = detail::pool::alignment + b.rows * padded<T>(b.columns) * sizeof(T)};
  int count = 0;
  for (Packing* old = wanted.next; old != nullptr; old = old->next, ++count) {
    if (old->source == wanted.source && old->sizes_and_strides == wanted.sizes_and_strides)
      return panels_of(old);
  }
  if (count >= most_packings) return nullptr;

  auto* packing = new (detail::pool::allocate(wanted.bytes)) Packing(wanted);
  parallel_for(
      divide_up(b.columns, panel_width<T>), b.rows * panel_width<T>, [&](Size begin, Size end) {
        const Size first = begin * panel_width<T>;
        const Size last = std::min(end * panel_width<T>, b.columns);
        pack_panels(b.column_range(first, last - first), panels_of(packing) + first * b.rows);
      });
  while (
      !weight.packings.compare_exchange_weak(packing->next, packing, std::memory_order_acq_rel)) {
  }
  return panels_of(packing);
}

template <class T>
bool repays_packing(const Product<T>& product) {
  const auto& b = product.b;
  const bool is_small_and_in_rows = b.column_stride == 1 && b.rows * b.columns <= 8192;
  return product.a.rows > 1 && product.a.rows <= most_rows_for_packing && b.columns > 1 &&
         b.rows * b.columns <= most_packed_elements && !is_small_and_in_rows &&
         !prefers_blas(product);
}

/// Shares one product between threads. `b_owner` is the array in which `product.b` lies.
template <class T>
void multiply_in_parallel(const Product<T>& product, detail::Array& b_owner) {
  const Size m = product.a.rows, k = product.a.columns, n = product.b.columns;
  if (m == 0 || n == 0) return;
  const T* panels =
      b_owner.is_weight && repays_packing(product) ? cached_panels(b_owner, product.b) : nullptr;
  // Rows are what pointwise ops share out too, so each thread goes on with what it has in cache.
  if (panels == nullptr && (m >= 96 || m >= n)) {
    parallel_for(m, k * n / products_per_operation,
                 [&](Size begin, Size end) { multiply(product.row_range(begin, end - begin)); });
    return;
  }
  constexpr Size width = panel_width<T>;
  parallel_for(divide_up(n, width), m * k * width / products_per_operation,
               [&](Size begin, Size end) {
                 const Product part =
                     product.column_range(begin * width, std::min(end * width, n) - begin * width);
                 if (panels == nullptr) return multiply(part);
                 multiply_with_tiles(part, panels + begin * width * k);
               });
}

/// The last two axes of `x`.
template <class T>
Matrix<const T> matrix_of(const Tensor& x) {
  const detail::Array& array = array_of(x);
  const Size rows = array.shape[-2], columns = array.shape[-1];
  if (array.contiguous) return {elements<T>(x), rows, columns, columns};
  return {elements<T>(x), rows, columns, array.view_strides()[-2], array.view_strides()[-1]};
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
void multiply(const Product<T>& product) {
  if (suits_row_kernel(product)) return multiply_row(product);
  if (prefers_blas(product)) return multiply_with_blas(product);
  multiply_with_tiles<T>(product, nullptr);
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);

Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch) {
  const Size m = a.size(-2), k = a.size(-1), n = b.size(-1);
  const auto with_matrix = [&](Size rows, Size columns) {
    Shape shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  };
  Tensor result = uninitialized(with_matrix(m, n), a.dtype());
  if (result.numel() == 0) return result;
  const Strides a_strides = broadcast_strides(a, with_matrix(m, k));
  const Strides b_strides = broadcast_strides(b, with_matrix(k, n));
  with_float(a.dtype(), [&]<class T>(T) {
    const auto product_at = [&](Size i) {
      Product<T> product{
          matrix_of<T>(a), matrix_of<T>(b), {writable<T>(result) + i * m * n, m, n, n}};
      product.a.data += offset_of(i, batch, a_strides, batch.size());
      product.b.data += offset_of(i, batch, b_strides, batch.size());
      return product;
    };
    if (batch.numel() == 1) return multiply_in_parallel(product_at(0), array_of(b).owner());
    parallel_for(batch.numel(), m * k * n / products_per_operation + 1, [&](Size begin, Size end) {
      for (Size i = begin; i < end; ++i) multiply(product_at(i));
    });
  });
  return result;
}

Tensor weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                      const Tensor& bias) {
  const bool is_transposed = layout == WeightLayout::out_by_in;
  Shape shape = x.shape();
  const Size n = shape[-1] = weight.size(is_transposed ? 0 : 1);
  Tensor result = uninitialized(shape, x.dtype());
  const Tensor rows = as_rows(x);
  const Tensor start = bias.defined() ? packed(bias) : Tensor();
  with_float(x.dtype(), [&]<class T>(T) {
    const Matrix b = matrix_of<T>(weight);
    Product<T> product{matrix_of<T>(rows),
                       is_transposed ? b.transposed() : b,
                       {writable<T>(result), rows.size(0), n, n}};
    if (start.defined())
      product.start = {elements<T>(start), rows.size(0), n, start.rank() == 1 ? 0 : n, 1};
    multiply_in_parallel(product, array_of(weight).owner());
  });
  return result;
}

void transposed_product(const Tensor& left, const Tensor& right, const Tensor& result, bool add) {
  const Tensor a = as_rows(left);
  const Tensor b = as_rows(right);
  with_float(result.dtype(), [&]<class T>(T) {
    const Product<T> product{matrix_of<T>(a).transposed(),
                             matrix_of<T>(b),
                             {writable<T>(result), a.size(1), b.size(1), b.size(1)}};
    multiply_in_parallel(add ? product.accumulating() : product, array_of(b).owner());
  });
}

}  // namespace spool::kernels
