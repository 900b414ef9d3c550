#pragma once

#include <algorithm>
#include <array>

#include <spool/tensor/create.hpp>

/// Putting tensors together, and taking them apart into views.
namespace spool {

/// Joins tensors along an axis that they have. One of shape `[0]` is skipped, whatever the others'
/// rank.
Tensor cat(TensorList tensors, Size axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(TensorList tensors, Size axis = 0);

/// Every position on an axis, which is dropped.
std::vector<Tensor> unbind(const Tensor& x, Size axis = 0);
/// Parts of one size, the last perhaps smaller; or of the given sizes.
std::vector<Tensor> split(const Tensor& x, Size size, Size axis = 0);
std::vector<Tensor> split(const Tensor& x, const std::vector<Size>& sizes, Size axis = 0);
/// At most `count` parts of one size, the last perhaps smaller.
std::vector<Tensor> chunk(const Tensor& x, Size count, Size axis = 0);

namespace detail {
void chunk_evenly(const Tensor& x, Size axis, std::span<Tensor> parts);
Tensor padded(const Tensor& x, const std::vector<Size>& amounts, const Tensor& value);
}  // namespace detail

/// Exactly `Count` equal parts: `auto [i, f, g, o] = chunk<4>(gates, -1);`.
template <std::size_t Count>
  requires(Count > 0)
std::array<Tensor, Count> chunk(const Tensor& x, Size axis = 0) {
  std::array<Tensor, Count> parts;
  detail::chunk_evenly(x, axis, parts);
  return parts;
}

/// `amounts` is `{before, after}` for the last axis, then for the one before it, and so on. A
/// negative amount crops.
Tensor pad(const Tensor& x, const std::vector<Size>& amounts, double value = 0);
Tensor pad(const Tensor& x, const std::vector<Size>& amounts, std::integral auto value) {
  const DefaultDevice beside(x.device());
  return detail::padded(x, amounts, full({}, value, x.dtype()));
}

/// What `pad` can fill with, besides a value.
enum class PadMode : std::uint8_t {
  /// A mirror at the edge, which is not repeated.
  reflect,
  /// The edge, again and again.
  replicate,
  /// From the other end.
  circular,
};

Tensor pad(const Tensor& x, const std::vector<Size>& amounts, PadMode mode);

/// Windows of `size` along an axis, `step` apart. That axis then counts them, and a new last one
/// runs along each.
Tensor unfold(const Tensor& x, Size axis, Size size, Size step);

/// Moves elements to higher positions, wrapping around. Without axes, over the flattened tensor.
Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes = {});

/// Repeats the whole of `x` along its last axes.
Tensor tile(const Tensor& x, const Shape& repeats);

}  // namespace spool
