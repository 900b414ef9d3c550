#include <algorithm>

#include <spool/autograd/detail/entry.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/indexing.hpp>

namespace spool {

using detail::fail;

namespace {

Size axes_used_by(const Index& index) {
  if (const auto* tensor = std::get_if<Tensor>(&index))
    return tensor->dtype() == DType::boolean ? tensor->rank() : 1;
  return std::holds_alternative<Size>(index) || std::holds_alternative<Slice>(index) ? 1 : 0;
}

Tensor apply_slice(const Tensor& x, Size axis, const Slice& range) {
  if (range.step >= 0) return slice(x, axis, range.start, range.stop, range.step);
  // Position p of the axis is position -1 - p of the reversed axis, for either sign of p.
  const auto mirrored = [](std::optional<Size> bound) {
    return bound ? std::optional(-1 - *bound) : bound;
  };
  return slice(flip(x, axis), axis, mirrored(range.start), mirrored(range.stop), -range.step);
}

/// The axes that tensors index, and the row-major positions in them that they name together.
struct Picks {
  Axes axes;
  Tensor positions = tensor(0);

  void add(const Tensor& x, Size first, const Tensor& index) {
    Shape covered;
    for (Size k = 0; k < axes_used_by(index); ++k) {
      axes.push_back(first + k);
      covered.push_back(x.size(first + k));
    }
    const Size size = covered.numel();
    Tensor own;
    if (index.dtype() == DType::boolean) {
      if (index.shape() != covered)
        fail("index: the mask is {}, but the axes that it covers are {}", index.shape(), covered);
      own = kernels::repeated_positions(index);
    } else {
      own = where((index < 0) & (index >= -size), index + size, index);
      kernels::check_indices("index", own, size);
    }
    detail::checked_broadcast("index", positions.shape(), own.shape());
    positions = positions * size + own;
  }

  /// Neighbouring axes are replaced where they stand; scattered ones go to the front.
  Tensor apply(Tensor x) const {
    Size first = axes[0];
    if (axes[-1] - first + 1 != axes.size()) {
      Axes order = axes;
      for (Size axis = 0; axis < x.rank(); ++axis) {
        if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
      }
      x = permute(x, order);
      first = 0;
    }
    return detail::taken(flatten(x, first, first + axes.size() - 1), first, positions);
  }
};

}  // namespace

Tensor Tensor::operator[](std::initializer_list<Index> indices) const {
  Size unused = rank();
  for (const Index& index : indices) unused -= axes_used_by(index);
  const auto ellipses = std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<Ellipsis>(index); });
  if (unused < 0)
    fail("index: there are indices for {} axes, but the shape is {}", rank() - unused, shape());
  if (ellipses > 1) fail("index: there may be only one ellipsis, not {}", ellipses);

  Tensor result = *this;
  std::optional<Picks> picks;
  Size axis = 0;
  for (const Index& index : indices) {
    if (const auto* position = std::get_if<Size>(&index)) {
      result = select(result, axis, *position);
    } else if (const auto* range = std::get_if<Slice>(&index)) {
      result = apply_slice(result, axis++, *range);
    } else if (std::holds_alternative<Ellipsis>(index)) {
      axis += unused;
    } else if (std::holds_alternative<NewAxis>(index)) {
      result = unsqueeze(result, axis++);
    } else {
      Tensor picked = std::get<Tensor>(index);
      if (axes_used_by(index) == 0) {  // A scalar mask keeps all or nothing, along a new axis.
        result = unsqueeze(result, axis);
        picked = unsqueeze(picked, 0);
      }
      (picks ? *picks : picks.emplace()).add(result, axis, picked);
      axis += axes_used_by(picked);
    }
  }
  return picks ? picks->apply(result) : result;
}

Tensor Tensor::operator[](const Tensor& indices) const {
  const std::initializer_list<Index> list{indices};
  return (*this)[list];
}

Tensor with_slice(const Tensor& x, std::initializer_list<Index> indices, const Operand& value) {
  const Tensor places = reshape(arange(x.numel()), x.shape())[indices];
  const Tensor blank = detail::placeholder(places.shape(), x.dtype());
  const detail::Promoted both("with_slice", blank, value, detail::AtLeast::boolean);
  if (!kernels::broadcasts_to(both.b().shape(), places.shape())) {
    fail("with_slice: the value {} does not broadcast to the slice {}", both.b().shape(),
         places.shape());
  }
  // Each element comes from its own place in x, or from its place in the value after x.
  const Tensor sources = arange(x.numel());
  kernels::put_rows(sources, places, arange(x.numel(), x.numel() + places.numel()));
  const Tensor written = detail::is_narrow(x.dtype()) ? to(both.b(), x.dtype()) : both.b();
  const Tensor both_flat = cat({flatten(x), flatten(broadcast_to(written, places.shape()))});
  return detail::taken(both_flat, 0, reshape(sources, x.shape()));
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  detail::require_boolean("masked_select", mask);
  const Shape shape = detail::checked_broadcast("masked_select", x.shape(), mask.shape());
  return broadcast_to(x, shape)[broadcast_to(mask, shape)];
}

}  // namespace spool
