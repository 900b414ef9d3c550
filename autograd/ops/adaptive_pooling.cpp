#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/shortcut.hpp>
#include <spool/tensor/create.hpp>

namespace spool {

using detail::fail;

namespace {

enum class Pooling : std::uint8_t { average, maximum };

Tensor pooled_along(const Tensor& x, Size axis, Size count, Pooling pooling) {
  const Size size = x.size(axis);
  if (size == count) return x;
  const auto first_largest = [axis](const Tensor& windows) {
    return squeeze(gather(windows, axis + 1, argmax(windows, axis + 1, {.keepdim = true})),
                   axis + 1);
  };
  if (size % count == 0) {
    const Tensor windows = reshape(x, detail::spliced(x.shape(), axis, {count, size / count}));
    return pooling == Pooling::average ? mean(windows, axis + 1) : first_largest(windows);
  }
  // A short window repeats its last element.
  std::vector<Size> places, lengths;
  const Size longest = size / count + 2;
  for (Size k = 0; k < count; ++k) {
    const Size start = k * size / count, end = ((k + 1) * size + count - 1) / count;
    for (Size i = 0; i < longest; ++i) places.push_back(std::min(start + i, end - 1));
    lengths.push_back(end - start);
  }
  const DefaultDevice beside(x.device());
  const Tensor windows = reshape(index_select(x, axis, tensor(places)),
                                 detail::spliced(x.shape(), axis, {count, longest}));
  if (pooling == Pooling::maximum) return first_largest(windows);
  const Shape ones = std::vector<Size>(x.rank() - axis + 1, 1);
  const Tensor length = reshape(tensor(lengths), detail::resized(ones, 0, count));
  return sum(where(reshape(arange(longest), detail::resized(ones, 1, longest)) < length,
                   windows / length, 0),
             axis + 1);
}

/// `[planes, depth, height, width]`, to that `shape`.
Tensor pooled_by_ops(const Tensor& x, const Shape& shape, Pooling pooling) {
  // With the planes last, each element of a window is a whole vector.
  const Tensor turned = permute(x, {1, 2, 3, 0});
  Tensor result = reshape(flatten(turned), turned.shape());
  // From the last axis, so that the first of a tie in row-major order wins.
  for (Size k = 3; k-- > 0;) result = pooled_along(result, k, shape[k + 1], pooling);
  return permute(result, {3, 0, 1, 2});
}

Tensor pooled_planes(const Tensor& x, const Shape& shape, Pooling pooling) {
  using namespace detail::cpu_only;
  using detail::Tensors;
  using detail::fusion::computed;
  if (!detail::takes_shortcut(x)) return pooled_by_ops(x, shape, pooling);
  if (pooling == Pooling::maximum)
    return gather(flatten(x, 1), 1, flatten(adaptive_winners(computed(x), shape), 1));
  const Tensor value = adaptive_means(computed(x), shape);
  // A sum of doubles may overflow where their mean would not.
  if (!primitives::is_finite(value)) return pooled_by_ops(x, shape, pooling);
  return detail::record_shortcut(
      "adaptive_avg_pool", value, {x},
      [=](const Tensors& xs) { return pooled_by_ops(xs[0], shape, pooling); },
      [](const Tensor& dy, const Tensors& xs) {
        // The kernel adds up the windows over one element in turn, which suits only a few.
        const auto growth = [&](Size axis) { return (dy.size(axis) - 1) / xs[0].size(axis) + 1; };
        if (growth(1) * growth(2) * growth(3) > 64) return Tensors();
        return Tensors{spread_adaptive_means(computed(dy), xs[0].shape())};
      });
}

Tensor adaptive_pool(std::string_view op, const Tensor& input, const Shape& sizes,
                     Pooling pooling) {
  const Size leading = input.rank() - sizes.size();
  if (leading != 1 && leading != 2)
    fail("{}: the input {} is not [batch, channels] or [channels], and then {} sizes", op,
         input.shape(), sizes.size());
  detail::require_floating(op, input);
  Shape shape = input.shape(), planes;
  for (Size k = 0; k < sizes.size(); ++k) {
    if (sizes[k] < 1 || shape[leading + k] < 1)
      fail("{}: cannot pool {} to {}; each size must be positive", op, input.shape(), sizes);
    planes.push_back(std::exchange(shape[leading + k], sizes[k]));
  }
  // The windows, and the places that they are read from, take several times as much as the result.
  double bytes = 16.0 * static_cast<double>(detail::item_size(detail::widened(input.dtype())));
  for (const Size size : shape) bytes *= static_cast<double>(std::max<Size>(size, 1));
  if (!std::ranges::equal(sizes, planes, std::less_equal{}))
    detail::pool::require_room(bytes, " for an adaptive pool");
  if (pooling == Pooling::average && sizes.numel() == 1)
    return reshape(mean(flatten(input, leading), -1), shape);
  const Size channels = detail::AroundAxes(input.shape(), leading).outer;
  Shape windows = sizes;
  while (planes.size() < 3) {
    planes.insert(0, 1);
    windows.insert(0, 1);
  }
  const Tensor x = reshape(detail::as_computed(input), detail::prefixed(channels, planes));
  return reshape(pooled_planes(x, detail::prefixed(channels, windows), pooling), shape);
}

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& x, Size size) {
  return adaptive_pool("adaptive_avg_pool1d", x, {size}, Pooling::average);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 size) {
  return adaptive_pool("adaptive_avg_pool2d", x, {size.height, size.width}, Pooling::average);
}

Tensor adaptive_avg_pool3d(const Tensor& x, Size3 size) {
  return adaptive_pool("adaptive_avg_pool3d", x, {size.depth, size.height, size.width},
                       Pooling::average);
}

Tensor adaptive_max_pool1d(const Tensor& x, Size size) {
  return adaptive_pool("adaptive_max_pool1d", x, {size}, Pooling::maximum);
}

Tensor adaptive_max_pool2d(const Tensor& x, Size2 size) {
  return adaptive_pool("adaptive_max_pool2d", x, {size.height, size.width}, Pooling::maximum);
}

Tensor adaptive_max_pool3d(const Tensor& x, Size3 size) {
  return adaptive_pool("adaptive_max_pool3d", x, {size.depth, size.height, size.width},
                       Pooling::maximum);
}

}  // namespace spool
