#include <algorithm>

#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/joining.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/tape/entry.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::checked_axis;
using detail::fail;
using detail::narrowed;

namespace {

/// Joins parts that are known to fit `shape`.
Tensor join(const OpName& op, TensorList parts, Size axis, const Shape& shape) {
  DType dtype = DType::boolean;
  for (const Tensor& part : parts) dtype = detail::promoted(dtype, part.dtype());
  if (std::ranges::any_of(parts, [&](const Tensor& part) { return part.dtype() != dtype; })) {
    std::vector<Tensor> converted;
    for (const Tensor& part : parts) converted.push_back(to(part, dtype));
    return join(op, converted, axis, shape);
  }
  Size end = 0;
  return detail::record_parts(
      op, primitives::joined(parts, axis, shape), parts, [&](std::size_t k) {
        const Size count = parts[k].rank() < shape.size() ? 1 : parts[k].size(axis);
        return detail::Range{axis, std::exchange(end, end + count), count};
      });
}

Size axis_to_split(std::string_view op, const Tensor& x, Size axis) {
  detail::require_rank(op, x, 1);
  return checked_axis(op, axis, x);
}

}  // namespace

Tensor cat(TensorList tensors, Size axis) {
  if (tensors.empty()) fail("cat: the list is empty");
  const auto is_filler = [](const Tensor& x) { return x.shape() == Shape{0}; };
  const auto model = std::ranges::find_if_not(tensors, is_filler);
  if (model == tensors.end()) return join("cat", tensors, 0, {0});
  if (model->rank() != 1 && std::ranges::any_of(tensors, is_filler)) {
    std::vector<Tensor> rest;
    std::ranges::remove_copy_if(tensors, std::back_inserter(rest), is_filler);
    return cat(rest, axis);
  }
  if (model->rank() == 0) fail("cat: scalars have no axis to join along; use stack");
  axis = checked_axis("cat", axis, *model);
  Shape shape = model->shape();
  Size total = 0;
  for (const Tensor& x : tensors) {
    if (x.rank() == shape.size()) total += shape[axis] = x.size(axis);
    if (x.shape() != shape)
      fail("cat: {} and {} differ in more than axis {}", model->shape(), x.shape(), axis);
  }
  shape[axis] = total;
  return join("cat", tensors, axis, shape);
}

Tensor stack(TensorList tensors, Size axis) {
  if (tensors.empty()) fail("stack: the list is empty");
  Shape shape = tensors[0].shape();
  for (const Tensor& x : tensors) {
    if (x.shape() != shape) fail("stack: the shapes {} and {} differ", shape, x.shape());
  }
  axis = checked_axis("stack", axis, shape, shape.size() + 1);
  shape.insert(axis, std::ssize(tensors));
  return join("stack", tensors, axis, shape);
}

std::vector<Tensor> unbind(const Tensor& x, Size axis) {
  std::vector<Tensor> parts(x.size(axis_to_split("unbind", x, axis)));
  for (Size index = 0; Tensor & part : parts) part = select(x, axis, index++);
  return parts;
}

std::vector<Tensor> split(const Tensor& x, Size size, Size axis) {
  axis = axis_to_split("split", x, axis);
  const Size total = x.size(axis);
  if (total == 0 && size >= 0) return {x};
  if (size <= 0) fail("split: the size is {}; it must be positive", size);
  std::vector<Tensor> parts((total - 1) / size + 1);
  for (Size i = 0; i < std::ssize(parts); ++i)
    parts[i] = narrowed(x, {axis, i * size, std::min(size, total - i * size)});
  return parts;
}

std::vector<Tensor> split(const Tensor& x, const std::vector<Size>& sizes, Size axis) {
  axis = axis_to_split("split", x, axis);
  std::vector<Tensor> parts;
  Size start = 0;
  for (const Size size : sizes) {
    if (size < 0 || size > x.size(axis) - start) break;
    parts.push_back(narrowed(x, {axis, start, size}));
    start += size;
  }
  if (parts.size() != sizes.size() || start != x.size(axis)) {
    fail("split: the sizes must not be negative, and must add up to {}, axis {} of {}",
         x.size(axis), axis, x.shape());
  }
  return parts;
}

std::vector<Tensor> chunk(const Tensor& x, Size count, Size axis) {
  if (count <= 0) fail("chunk: the count is {}; it must be positive", count);
  const Size total = x.size(axis_to_split("chunk", x, axis));
  return total == 0 ? std::vector<Tensor>(count, x) : split(x, (total - 1) / count + 1, axis);
}

void detail::chunk_evenly(const Tensor& x, Size axis, std::span<Tensor> parts) {
  axis = axis_to_split("chunk", x, axis);
  const Size size = x.size(axis) / std::ssize(parts);
  if (size * std::ssize(parts) != x.size(axis)) {
    fail("chunk: axis {} of {} does not divide into {} equal parts", axis, x.shape(), parts.size());
  }
  for (Size i = 0; Tensor & part : parts) part = narrowed(x, {axis, size * i++, size});
}

Tensor pad(const Tensor& x, const std::vector<Size>& amounts, double value) {
  return detail::padded(x, amounts, detail::DeviceOf(x).full({}, value, x.dtype()));
}

Tensor detail::padded(const Tensor& x, const std::vector<Size>& amounts, const Tensor& value) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.rank()) {
    fail("pad: needs two amounts for each of the last axes of {}, but got {}", x.shape(),
         amounts.size());
  }
  Tensor result = x;
  for (Size pair = 0; 2 * pair < std::ssize(amounts); ++pair) {
    const Size axis = x.rank() - 1 - pair, before = amounts[2 * pair],
               after = amounts[2 * pair + 1];
    const Size cut_before = std::max<Size>(-before, 0), cut_after = std::max<Size>(-after, 0);
    if (cut_before > x.size(axis) || cut_after > x.size(axis) - cut_before ||
        before == std::numeric_limits<Size>::min()) {
      fail("pad: the amounts {} and {} crop more than axis {} of {} has", before, after, axis,
           x.shape());
    }
    const auto border = [&](Size width) {
      Shape shape = result.shape();
      shape[axis] = std::max<Size>(width, 0);
      return primitives::expanded(value, shape);
    };
    result = cat({border(before),
                  narrowed(result, {axis, cut_before, x.size(axis) - cut_before - cut_after}),
                  border(after)},
                 axis);
  }
  return result;
}

Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes) {
  if (axes.empty() && shifts.size() == 1) return reshape(roll(flatten(x), shifts, 0), x.shape());
  if (axes.size() != shifts.size())
    fail("roll: the shifts {} and the axes {} must pair up", shifts, axes);
  Tensor result = x;
  for (Size i = 0; i < axes.size(); ++i) {
    const Size axis = checked_axis("roll", axes[i], x);
    if (x.numel() <= 1) continue;
    const Size size = x.size(axis), kept = (size - shifts[i] % size) % size;
    result = cat({slice(result, axis, kept), slice(result, axis, 0, kept)}, axis);
  }
  return result;
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  Tensor result = x;
  while (result.rank() < repeats.size()) result = unsqueeze(result, 0);
  for (Size back = 1; back <= repeats.size(); ++back) {
    if (repeats[-back] < 0) fail("tile: the repeats {} must not be negative", repeats);
    const detail::AroundAxes around(result.shape(), result.rank() - back, result.rank());
    const Tensor copies = broadcast_to(reshape(result, {around.outer, 1, around.size}),
                                       {around.outer, repeats[-back], around.size});
    Shape shape = result.shape();
    shape[-back] *= repeats[-back];
    result = reshape(copies, shape);
  }
  return result;
}

}  // namespace spool
