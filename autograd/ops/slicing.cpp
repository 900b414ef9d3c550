#include <algorithm>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>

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
  Tensor positions = {};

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
      own = primitives::repeated_positions(index);
    } else {
      own = where((index < 0) & (index >= -size), index + size, index);
      primitives::check_indices("index", own, size);
    }
    if (positions.defined()) detail::checked_broadcast("index", positions.shape(), own.shape());
    positions = positions.defined() ? positions * size + own : own;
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

Tensor indexed(const Tensor& x, std::span<const Index> indices) {
  Size unused = x.rank();
  for (const Index& index : indices) unused -= axes_used_by(index);
  const auto ellipses = std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<Ellipsis>(index); });
  if (unused < 0)
    fail("index: there are indices for {} axes, but the shape is {}", x.rank() - unused, x.shape());
  if (ellipses > 1) fail("index: there may be only one ellipsis, not {}", ellipses);

  Tensor result = x;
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

/// Whether `indexed` gives a view.
bool are_plain(std::span<const Index> indices) {
  return std::ranges::none_of(indices, [](const Index& index) {
    const auto* range = std::get_if<Slice>(&index);
    return std::holds_alternative<Tensor>(index) || (range != nullptr && range->step < 0);
  });
}

/// How many of the first axes the indices take, or all if there is an ellipsis.
Size axes_reached_by(std::span<const Index> indices, Size rank) {
  Size reached = 0;
  for (const Index& index : indices)
    reached += std::holds_alternative<Ellipsis>(index) ? rank : axes_used_by(index);
  return std::min(reached, rank);
}

/// `indexed`, for a tensor that is only a means to an end.
Tensor indexed_unseen(const Tensor& x, std::span<const Index> indices) {
  const detail::Setting<detail::Observer*> unobserved(detail::recorder.observer, nullptr);
  return indexed(x, indices);
}

/// The value of `x` as a destination. If nothing else holds its elements, those are taken from it,
/// and it is left with only its place on the tape.
Tensor take_writable(Tensor& x) {
  Tensor value = detail::value_of(x);
  if (detail::recorder.observer == nullptr && detail::batch_in(x) == nullptr) {
    x = x.tracked() ? detail::stand_in_for(*detail::entry_of(x))
                    : detail::placeholder(x.shape(), x.dtype());
  }
  primitives::make_writable(value);
  return value;
}

/// `value` has the dtype of `x`, and broadcasts to the view that the plain `indices` give.
Tensor with_view(Tensor x, const std::vector<Index>& indices, const Tensor& value) {
  Tensor result = take_writable(x);
  primitives::write_through(
      result, [&](const Tensor& all) { return indexed_unseen(all, indices); }, value);
  const auto inside = [indices](const Tensor& dy) {
    // A view would keep all of `dy` alive.
    const Tensor part = indexed(dy, indices);
    return detail::creates_graph() ? part : primitives::copied(part);
  };
  const auto outside = [indices](detail::Upstream dy) {
    const Tensor zero = detail::DeviceOf(dy.dy).zeros({}, dy.dy.dtype());
    return with_view(dy.take(), indices, zero);
  };
  return record("with_slice", std::move(result), wrt(value, inside),
                wrt(x, outside, detail::self_adjoint));
}

/// The same for `x` seen as `rows`, and a row of `values` for each of the `places` among those.
/// Where a place is repeated the last wins, and the others must not be tracked.
Tensor with_rows(Tensor x, const Shape& rows, const Tensor& places, const Tensor& values) {
  Tensor result = primitives::reshaped(take_writable(x), rows);
  primitives::put_rows(result, places, values);
  const auto outside = [places, rows](detail::Upstream dy) {
    const Tensor zeros = detail::DeviceOf(dy.dy).zeros({places.numel(), rows[1]}, dy.dy.dtype());
    return with_rows(dy.take(), rows, places, zeros);
  };
  return record(
      "with_slice", primitives::reshaped(result, x.shape()),
      wrt(values,
          [places, rows](const Tensor& dy) { return detail::taken(reshape(dy, rows), 0, places); }),
      wrt(x, outside, detail::self_adjoint));
}

/// The row-major positions of the elements that `indices` name. Each axis adds its share, so that
/// no tensor as large as `x` is made.
Tensor places_in(const Tensor& x, std::span<const Index> indices) {
  const detail::Setting<detail::Observer*> unobserved(detail::recorder.observer, nullptr);
  const detail::DeviceOf same_device(x);
  Tensor places = x.rank() > 0 ? same_device.integer(0) : indexed(same_device.integer(0), indices);
  for (Size axis = 0; axis < x.rank(); ++axis) {
    const Tensor positions = detail::positions_on(x, axis);
    places = places * x.size(axis) + indexed(broadcast_to(positions, x.shape()), indices);
  }
  return places;
}

}  // namespace

Tensor Tensor::operator[](std::initializer_list<Index> indices) const {
  return indexed(*this, indices);
}

Tensor Tensor::operator[](const Tensor& indices) const {
  return indexed(*this, std::array{Index(indices)});
}

Tensor with_slice(const Tensor& x, std::initializer_list<Index> indices, const Operand& value) {
  return with_slice(Tensor(x), indices, value);
}

Tensor with_slice(Tensor&& x, std::initializer_list<Index> indices, const Operand& value) {
  const bool is_plain = are_plain(indices);
  // The last axes, which no index touches, move as whole rows.
  const Size leading = is_plain ? x.rank() : axes_reached_by(indices, x.rank());
  Shape heads;
  for (Size axis = 0; axis < leading; ++axis) heads.push_back(x.size(axis));
  const Tensor places =
      is_plain ? indexed_unseen(detail::placeholder(x.shape(), DType::f32), indices)
               : places_in(primitives::expanded(detail::DeviceOf(x).integer(0), heads), indices);
  Shape shape = places.shape(), rows{heads.numel(), 1};
  for (Size axis = leading; axis < x.rank(); ++axis) {
    shape.push_back(x.size(axis));
    rows[1] *= x.size(axis);
  }
  const Tensor blank = detail::placeholder(shape, x.dtype());
  const detail::Promoted both("with_slice", blank, value, detail::AtLeast::boolean);
  if (!detail::broadcasts_to(both.b().shape(), shape))
    fail("with_slice: the value {} does not broadcast to the slice {}", both.b().shape(), shape);
  const DType dtype = detail::is_narrow(x.dtype()) ? x.dtype() : both.b().dtype();
  const Tensor written = to(both.b(), dtype);
  static_cast<void>(primitives::Operands(x, written));  // It throws for two devices.
  Tensor base = to(std::exchange(x, {}), dtype);
  if (is_plain) return with_view(std::move(base), indices, written);
  const Tensor all_places = flatten(places);
  Tensor values = reshape(broadcast_to(written, shape), {places.numel(), rows[1]});
  if (values.tracked()) {
    const Tensor wins = primitives::last_occurrences(all_places, rows[0]) ==
                        detail::DeviceOf(places).arange(places.numel());
    values = to(where(unsqueeze(wins, 1), values, detail::value_of(values)), dtype);
  }
  return with_rows(std::move(base), rows, all_places, values);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  detail::require_boolean("masked_select", mask);
  const Shape shape = detail::checked_broadcast("masked_select", x.shape(), mask.shape());
  return broadcast_to(x, shape)[broadcast_to(mask, shape)];
}

}  // namespace spool
