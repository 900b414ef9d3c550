// The primitives that move elements about.

#include <spool/tensor/backends/reference/values.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/ownership.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::detail::reference {
namespace {

/// Position `index` on the middle axis of three.
auto plane(auto&& cube, Size index) { return xt::view(cube, xt::all(), index, xt::all()); }

}  // namespace

Tensor Reference::reshaped(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return value_of(x);
  return written(shape, x.dtype(), [&]<class T>(Flat<T>& result) { result = values_of<T>(x); });
}

Tensor Reference::expanded(const Tensor& x, const Shape& shape) {
  if (x.numel() == shape.numel()) return reshaped(x, shape);
  return written(shape, x.dtype(), [&]<class T>(Flat<T>& result) {
    if (x.numel() == 1) return result.fill(values_of<T>(x)[0]);
    auto target = shaped(result, shape);
    xt::noalias(target) = xt::broadcast(shaped(values_of<T>(x), x.shape()), target.shape());
  });
}

Tensor Reference::permuted(const Tensor& x, const Axes& order) {
  Shape shape;
  std::vector<std::size_t> axes;
  for (const Size axis : order) {
    shape.push_back(x.size(axis));
    axes.push_back(axis < 0 ? axis + x.rank() : axis);
  }
  if (std::ranges::is_sorted(axes)) return value_of(x);
  return written(shape, x.dtype(), [&]<class T>(Flat<T>& result) {
    auto target = shaped(result, shape);
    xt::noalias(target) = xt::transpose(shaped(values_of<T>(x), x.shape()), axes);
  });
}

Tensor Reference::sliced(const Tensor& x, const Range& range) {
  const Flat<Size> positions = range.start + range.step * xt::arange<Size>(range.count);
  return take(x, range.axis, holding(positions, {range.count}, DType::i64));
}

Tensor Reference::joined(std::span<const Tensor> parts, Size axis, const Shape& shape) {
  return written(shape, parts[0].dtype(), [&]<class T>(Flat<T>& result) {
    const Size outer = AroundAxes(shape, axis).outer;
    auto rows = with_sizes(result, outer, shape.numel() / outer);
    for (Size start = 0; const Tensor& part : parts) {
      const Size length = part.numel() / outer;
      if (length == 0) continue;
      auto columns = xt::view(rows, xt::all(), xt::range(start, start + length));
      xt::noalias(columns) = with_sizes(values_of<T>(part), outer, length);
      start += length;
    }
  });
}

void Reference::write_region(Tensor& target, const Region& region, const Tensor& source) {
  const Tensor whole = expanded(source, region.shape);
  overwrite(target, [&]<class T>(Flat<T>& values) {
    for (Size i = 0; const T value : values_of<T>(whole))
      values[region.start + layout::offset_of(i++, region.shape, region.strides, whole.rank())] =
          value;
  });
}

void Reference::check_range(std::string_view op, std::string_view what, const Tensor& indices,
                            Size size) {
  for (const Size index : values_of<Size>(indices)) {
    if (index < 0 || index >= size) fail("{}: the {} {} is outside [0, {})", op, what, index, size);
  }
}

Tensor Reference::take(const Tensor& x, Size axis, const Tensor& indices) {
  return written(spliced(x.shape(), axis, indices.shape()), x.dtype(),
                 [&]<class T>(Flat<T>& result) {
                   const auto table = around(values_of<T>(x), x.shape(), axis);
                   auto picked = around(result, resized(x.shape(), axis, indices.numel()), axis);
                   for (Size i = 0; const Size index : values_of<Size>(indices))
                     xt::noalias(plane(picked, i++)) = plane(table, index);
                 });
}

void Reference::add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  if (source.numel() == 0) return;
  target = with_held(target.dtype(), [&]<class T>(T) {
    Flat<T> totals = values_of<T>(target);
    auto table = around(totals, target.shape(), axis);
    const auto terms =
        around(values_of<T>(source), resized(target.shape(), axis, indices.numel()), axis);
    for (Size i = 0; const Size index : values_of<Size>(indices))
      xt::noalias(plane(table, index)) += plane(terms, i++);
    return rounded(totals, target.shape(), target.dtype());
  });
}

void Reference::put_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  if (!layout::is_exclusive(target)) target = cast(target, target.dtype());
  overwrite(target, [&]<class T>(Flat<T>& result) {
    auto table = around(result, target.shape(), 0);
    const auto rows = around(values_of<T>(source), resized(target.shape(), 0, indices.numel()), 0);
    for (Size i = 0; const Size index : values_of<Size>(indices))
      xt::noalias(plane(table, index)) = plane(rows, i++);
  });
}

void Reference::raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  if (!layout::is_exclusive(target)) target = cast(target, target.dtype());
  overwrite(target, [&]<class T>(Flat<T>& result) {
    const Flat<T>& rows = values_of<T>(source);
    const Size width = AroundAxes(target.shape(), 0).inner;
    for (Size i = 0; i < source.numel(); ++i) {
      T& top = result[values_of<Size>(indices)[i / width] * width + i % width];
      if (rows[i] > top || std::isnan(rows[i])) top = rows[i];
    }
  });
}

Tensor Reference::repeated_positions(const Tensor& counts) {
  const Flat<Size>& each = values_of<Size>(counts);
  Size total = 0;
  for (const Size count : each) {
    // The CPU words the error.
    if (count < 0 || __builtin_add_overflow(total, count, &total))
      return Backend::repeated_positions(counts);
  }
  Flat<Size> result = blank<Size>({total});
  auto* next = result.begin();
  for (Size position = 0; const Size count : each) next = std::fill_n(next, count, position++);
  return holding(std::move(result), {total}, DType::i64);
}

}  // namespace spool::detail::reference
