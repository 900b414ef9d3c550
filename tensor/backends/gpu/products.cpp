#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/detail/allowances.hpp>
#include <spool/tensor/layout/ownership.hpp>
#include <spool/tensor/layout/views.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail::gpu {
namespace {

/// Up to this many rows, reading a narrow weight for each costs less than widening it once.
constexpr Size most_rows_by_narrow = 4;

/// A library sums in the dtype, and in one pass. So a deeper product is cut into slabs, which keeps
/// its digits, and gives every part of the device some work.
constexpr Size deepest_product = Size{1} << 16, slab = 2048;

/// How a library would read `x` as `[count, rows, columns]`, if it can.
std::optional<Matrices> as_matrices(const Tensor& x, const Shape& batch) {
  const Size rows = x.size(-2), columns = x.size(-1);
  const auto strides = layout::restrided(layout::expanded(x, with_matrix(batch, rows, columns)),
                                         {batch.numel(), rows, columns});
  if (!strides) return {};
  const Size spacing = batch.numel() == 1 ? 0 : (*strides)[0];
  const Size down = rows == 1 ? columns : (*strides)[1], across = columns == 1 ? 1 : (*strides)[2];
  if (across == 1 && down >= columns)
    return Matrices{&memory_of(x), array_of(x).start(), false, down, spacing};
  if ((down == 1 || rows == 1) && across >= rows)
    return Matrices{&memory_of(x), array_of(x).start(), true, across, spacing};
  return {};
}

/// `x`, or the smallest copy that a library can read.
Tensor readable(Gpu& gpu, const Tensor& x, const Shape& batch) {
  if (as_matrices(x, batch)) return x;
  if (!as_matrices(x, batch_of(x))) return readable(gpu, gpu.cast(x, x.dtype()), batch);
  return gpu.cast(gpu.expanded(x, with_matrix(batch, x.size(-2), x.size(-1))), x.dtype());
}

/// A product with a vector is bound by memory, and a reduction reads that at any strides.
bool is_thin(const Tensor& a, const Tensor& b) {
  return a.size(-2) <= 1 || a.size(-1) == 0 || b.size(-1) <= 1;
}

/// Calling a GPU's library takes longer than these, and a reduction can share its launch.
bool is_tiny(const Offer& offer, const Tensor& a, const Tensor& b, const Shape& batch) {
  constexpr Size most = 1 << 18;
  return offer.is_gpu && batch.numel() * a.size(-2) * b.size(-1) <= most / a.size(-1);
}

}  // namespace

bool Gpu::multiply_into(const Tensor& result, const Tensor& a, const Tensor& b, bool accumulates) {
  const Shape batch = batch_of(result);
  const Tensor left = readable(*this, a, batch), right = readable(*this, b, batch);
  const Allowances allowed = Allowances::now();
  const Product product{.dtype = result.dtype(),
                        .count = batch.numel(),
                        .m = a.size(-2),
                        .k = a.size(-1),
                        .n = b.size(-1),
                        .a = as_matrices(left, batch).value(),
                        .b = as_matrices(right, batch).value(),
                        .result = {&memory_of(result), array_of(result).start(), false, b.size(-1),
                                   a.size(-2) * b.size(-1)},
                        .accumulates = accumulates,
                        .allows_tf32 = allowed.has(device(), Shortened::tf32),
                        .allows_bf16 = allowed.has(device(), Shortened::bf16)};
  return allocator_.with_room([&] { return queue_.multiply(product); });
}

Tensor Gpu::product_by_sums(const Tensor& a, const Tensor& b, const Shape& batch) {
  // Over `[batch..., m, k, n]`, where the batch is one axis if there would be too many.
  if (batch.size() + 3 > Shape::max_rank) {
    const auto flat = [&](const Tensor& x) {
      const Size rows = x.size(-2), columns = x.size(-1);
      return reshaped(expanded(x, with_matrix(batch, rows, columns)),
                      {batch.numel(), rows, columns});
    };
    return reshaped(product_by_sums(flat(a), flat(b), {batch.numel()}),
                    with_matrix(batch, a.size(-2), b.size(-1)));
  }
  const Shape result = with_matrix(batch, a.size(-2), b.size(-1));
  Tensor first = reshaped(a, spliced(a.shape(), a.rank() - 1, {a.size(-1), 1}));
  Tensor second = reshaped(b, spliced(b.shape(), b.rank() - 2, {1, b.size(-2)}));
  if (second.numel() > first.numel()) std::swap(first, second);
  const Term product = Term::input(0) * Term::input(1);
  return reshaped(reduce_terms(Reducer::sum, {&product, 1}, {first, second},
                               spliced(result, result.size() - 1, {a.size(-1), b.size(-1)}),
                               AxisSet().set(batch.size() + 1), a.dtype())[0],
                  result);
}

Tensor Gpu::product_by_slabs(const Tensor& a, const Tensor& b, const Shape& batch) {
  const Size slabs = a.size(-1) / slab, depth = slabs * slab, rest = a.size(-1) - depth;
  const auto cut = [&](const Tensor& x, Size axis) {
    return reshaped(sliced(x, {axis, 0, depth}), spliced(x.shape(), axis, {slabs, slab}));
  };
  Shape stacked = batch;
  stacked.push_back(slabs);
  const Tensor parts = batched_product(transposed(cut(a, a.rank() - 1), a.rank() - 2, a.rank() - 1),
                                       cut(b, b.rank() - 2), stacked);
  const Tensor last =
      batched_product(sliced(a, {-1, depth, rest}), sliced(b, {-2, depth, rest}), batch);
  const Term sum = Term::input(0) + Term::input(1);
  return map({&sum, 1},
             {reduce(Reducer::sum, parts, AxisSet().set(batch.size()), last.shape()), last},
             a.dtype())[0];
}

Tensor Gpu::batched_product(const Tensor& a, const Tensor& b, const Shape& batch) {
  if (!is_thin(a, b) && batch.numel() > 0 && !is_tiny(queue_.offer(), a, b, batch)) {
    if (a.size(-1) > deepest_product && batch.size() + 3 <= Shape::max_rank)
      return product_by_slabs(a, b, batch);
    Tensor result = blank(with_matrix(batch, a.size(-2), b.size(-1)), a.dtype());
    if (multiply_into(result, a, b, false)) return result;
  }
  return product_by_sums(a, b, batch);
}

Tensor Gpu::weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                           const Tensor& bias) {
  if (!is_narrow(weight.dtype()) || x.numel() > most_rows_by_narrow * x.size(-1))
    return Backend::weight_product(x, weight, layout, bias);
  const Tensor matrix = layout == WeightLayout::out_by_in ? transposed(weight, 0, 1) : weight;
  Tensor product = reshaped(product_by_sums(primitives::as_rows(x), matrix, {}),
                            resized(x.shape(), -1, matrix.size(1)));
  const Term sum = Term::input(0) + Term::input(1);
  if (bias.defined()) map_into(std::array{&product}, {&sum, 1}, {product, bias});
  return product;
}

void Gpu::add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right) {
  if (total.defined() && layout::is_spare(total) &&
      array_of(total).strides() == row_major_strides(total.shape())) {
    const Tensor a = transposed(primitives::as_rows(left), 0, 1), b = primitives::as_rows(right);
    if (!is_thin(a, b) && a.size(1) <= deepest_product && multiply_into(total, a, b, true)) return;
  }
  Backend::add_transposed_product(total, left, right);
}

}  // namespace spool::detail::gpu
