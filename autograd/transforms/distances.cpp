// Distances between all pairs of points, in no more memory than the points and the result.

#include <spool/autograd/checkpoint.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/exact_product.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {
namespace {

/// So many differences fit the second-level cache.
constexpr Size differences_in_block = Size{1} << 17;

/// Joins `distances(part)` for parts of `x` along an axis, each of whose positions makes `cost`
/// differences. Those are worked out again for the gradient.
Tensor in_blocks(const Tensor& x, Size axis, Size cost, const auto& distances) {
  const Size step = std::max<Size>(differences_in_block / std::max<Size>(cost, 1), 1);
  if (x.size(axis) <= step) return distances(x);
  std::vector<Tensor> parts;
  for (Size start = 0; start < x.size(axis); start += step)
    parts.push_back(checkpoint(distances, slice(x, axis, start, start + step)));
  return cat(parts, axis);
}

Tensor by_differences(const Tensor& a, const Tensor& b, double order, const Shape& batch) {
  return in_blocks(a, -2, batch.numel() * b.size(-2) * b.size(-1), [b, order](const Tensor& rows) {
    return vector_norm(unsqueeze(rows, -2) - unsqueeze(b, -3), order, -1);
  });
}

/// The Euclidean distances at some row-major `places` of the result.
Tensor at_places(const Tensor& a, const Tensor& b, const Shape& batch, const Tensor& places) {
  const Size m = a.size(-2), n = b.size(-2), width = a.size(-1);
  const auto points = [&](const Tensor& x) {
    return flatten(broadcast_to(x, detail::with_matrix(batch, x.size(-2), width)), 0, -2);
  };
  const auto quotient = [](const Tensor& x, Size by) {
    return to(floor(to(x, DType::f64) / by), DType::i64);
  };
  return in_blocks(places, 0, width, [=, left = points(a), right = points(b)](const Tensor& some) {
    const Tensor rows = quotient(some, n), columns = quotient(rows, m) * n + (some - rows * n);
    return vector_norm(index_select(left, 0, rows) - index_select(right, 0, columns), 2, 1);
  });
}

/// From `|a|² + |b|² - 2 a·b`, but for the pairs that are so close that this would lose digits. The
/// origin first moves to the nearest point of the box around both sets, which makes no term larger.
Tensor by_product(const Tensor& first, const Tensor& second, const Shape& batch) {
  const Tensor p = detail::value_of(first), q = detail::value_of(second);
  const ReduceOptions kept{.keepdim = true};
  const Tensor nearest = clamp_min(minimum(amin(p, -2, kept), amin(q, -2, kept)), 0) +
                         clamp_max(maximum(amax(p, -2, kept), amax(q, -2, kept)), 0);
  const Tensor centre = where(isfinite(nearest), nearest, 0);
  const Tensor a = first - centre, b = second - centre;
  const Tensor a2 = sum(square(a), -1, kept), b2 = sum(square(b), -1, kept);
  const Tensor squared = detail::exact_product(cat({-2 * a, a2, ones_like(a2)}, -1),
                                               transpose(cat({b, ones_like(b2), b2}, -1)));
  // If the points are close, `a2` and `b2` are alike. Below the floor, squares lose digits.
  const double floor = a.dtype() == DType::f32 ? 1e-30 : 1e-290;
  const Tensor is_sound = (squared > detail::value_of(a2) / 32 + floor) & isfinite(squared);
  const Tensor places = primitives::repeated_positions(!is_sound);
  if (places.numel() == 0) return sqrt(squared);
  const Tensor rough = flatten(where(is_sound, sqrt(where(is_sound, squared, 1)), 0));
  return reshape(index_add(rough, 0, places, at_places(first, second, batch, places)),
                 squared.shape());
}

}  // namespace

Tensor cdist(const Tensor& a, const Tensor& b, double order) {
  const auto batch = a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-1)
                         ? std::nullopt
                         : detail::broadcast_shape(detail::batch_of(a), detail::batch_of(b));
  if (!batch) {
    detail::fail("cdist: {} and {} are not [..., m, width] and [..., n, width]", a.shape(),
                 b.shape());
  }
  if (!(order >= 0)) detail::fail("cdist: the order is {}; it must not be negative", order);
  const DType dtype = detail::float_type("cdist", {a, b});
  detail::pool::require_room(static_cast<double>(batch->numel() * a.size(-2)) *
                                 static_cast<double>(b.size(-2) * detail::item_size(dtype)),
                             " for cdist");
  // Which pairs are close depends on the values, which a GPU would wait for and `vmap` cannot read.
  if (order == 2 && std::min(a.size(-2), b.size(-2)) > 3 && a.size(-2) * b.size(-2) > 625 &&
      primitives::is_readable(a) && primitives::is_readable(b))
    return by_product(to(a, dtype), to(b, dtype), *batch);
  return by_differences(to(a, dtype), to(b, dtype), order, *batch);
}

}  // namespace spool
