#include <spool/tensor/primitives/compositions/composing.hpp>

namespace spool::detail {

using namespace composing;

namespace {

/// The row-major positions in `table` of the elements that `indices` name along `axis`.
Tensor places_in(const Shape& table, Size axis, const Tensor& indices) {
  Tensor places = mapped([](const Term& index) { return 0 * index; }, indices);
  for (Size each = 0; each < indices.rank(); ++each) {
    const auto size = static_cast<double>(table[each]);
    places = mapped([=](const Term& outer, const Term& own) { return outer * size + own; }, places,
                    each == axis ? indices : positions_along(indices, each));
  }
  return places;
}

}  // namespace

Tensor Backend::counted(Size count) {
  return mapped([](const Term& total) { return total - 1; },
                running_sums(filled({count}, 1.0, DType::i64), 0));
}

Tensor Backend::selected(const Tensor& x, Size axis, Size index) {
  return reshaped(sliced(x, {axis, index, 1}), spliced(x.shape(), axis, {}));
}

Tensor Backend::transposed(const Tensor& x, Size first, Size second) {
  Axes order;
  for (Size axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  if (first != second) std::swap(order[first], order[second]);
  return permuted(x, order);
}

Tensor Backend::diagonal_of(const Tensor& x, Size offset, Size first, Size second) {
  const Size rows = x.size(first), columns = x.size(second);
  offset = std::clamp(offset, -rows, columns);
  const Size row = std::max<Size>(-offset, 0), column = std::max<Size>(offset, 0);
  const Size count = std::min(rows - row, columns - column);
  const Tensor matrices =
      permuted(x, with_matrix(axes_but(x.rank(), AxisSet().set(first).set(second)), first, second));
  Shape shape = batch_of(matrices);
  shape.push_back(rows * columns);
  return sliced(reshaped(matrices, shape),
                {shape.size() - 1, row * columns + column, count, columns + 1});
}

void Backend::add_into_slice(Tensor& target, const Range& range, const Tensor& source) {
  add_at(target, range.axis,
         sliced(counted(target.size(range.axis)), {0, range.start, range.count, range.step}),
         reshaped(source, resized(target.shape(), range.axis, range.count)));
}

Tensor Backend::gather_elements(const Tensor& x, Size axis, const Tensor& indices) {
  if (indices.numel() == 0) return filled(indices.shape(), 0.0, x.dtype());
  return take(flattened(x), 0, places_in(x.shape(), axis, indices));
}

void Backend::scatter_add_elements(Tensor& target, Size axis, const Tensor& indices,
                                   const Tensor& source) {
  if (indices.numel() == 0) return;
  Tensor totals = flattened(target);
  add_at(totals, 0, places_in(target.shape(), axis, indices), source);
  target = reshaped(totals, target.shape());
}

void Backend::put_elements(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  if (indices.numel() == 0) return;
  Tensor all = flattened(target);
  put_rows(all, flattened(places_in(target.shape(), axis, indices)), flattened(source));
  target = reshaped(all, target.shape());
}

Tensor Backend::reversed(const Tensor& x, Size axis) {
  const auto last = static_cast<double>(x.size(axis) - 1);
  return take(x, axis,
              mapped([=](const Term& position) { return last - position; }, counted(x.size(axis))));
}

Tensor Backend::first_position(const Tensor& x, Size axis, Order order) {
  const Tensor numbers = cast(x, widened(promoted(x.dtype(), DType::i64)));
  const Tensor best =
      reduced(order == Order::ascending ? Reducer::minimum : Reducer::maximum, numbers, axis);
  const Tensor is_best = mapped_to(
      DType::boolean,
      [](const Term& value, const Term& top) { return (value == top) | isnan(value); }, numbers,
      best);
  const auto candidate = [beyond = static_cast<double>(x.numel())](const Term& position,
                                                                   const Term& wins) {
    return where(wins, position, beyond);
  };
  return reduced(Reducer::minimum, mapped(candidate, positions_along(x, axis), is_best), axis);
}

// Each round doubles how far back every position has looked.
Tensor Backend::running_leaders(const Tensor& x, Size axis) {
  const Tensor own = positions_along(x, axis);
  Tensor leaders = expanded(own, x.shape());
  for (Size reach = 1; reach < own.numel(); reach *= 2) {
    const Tensor back =
        mapped([=](const Term& i) { return maximum(i - reach, 0); }, flattened(own));
    const Tensor earlier = take(leaders, axis, back);
    const Tensor stays = mapped_to(
        DType::boolean,
        [](const Term& late, const Term& early) { return (late >= early) | isnan(late); },
        gather_elements(x, axis, leaders), gather_elements(x, axis, earlier));
    leaders = mapped([](const Term& late, const Term& early,
                        const Term& wins) { return where(wins, late, early); },
                     leaders, earlier, stays);
  }
  return leaders;
}

}  // namespace spool::detail
