#include <algorithm>
#include <cstring>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/simd/narrow_lanes.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool {
namespace {

template <class To, class From>
To convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (kernels::Narrow<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kernels::Narrow<To>) {
    using Exact = std::conditional_t<std::same_as<From, Size>, long double, From>;
    if constexpr (sizeof(From) > sizeof(float)) return To(kernels::odd_float<Exact>(value));
    return To(static_cast<float>(value));
  } else {
    if constexpr (std::same_as<To, Size> && std::floating_point<From>) {
      if (!(value >= -0x1p63 && value < 0x1p63))
        detail::fail("{} cannot be converted to i64", static_cast<double>(value));
    }
    return static_cast<To>(value);
  }
}

void widen_into(const Tensor& target, const Tensor& source) {
  kernels::for_each_block(std::array{&target, &source}, 1, [&](const kernels::Block& block) {
    kernels::with_narrow(source.dtype(), [&]<class Stored>(Stored) {
      for (Size row = 0; row < block.rows; ++row)
        kernels::widen_row(block.row<Stored>(1, row), block.columns, block.row<float>(0, row));
    });
  });
}

}  // namespace

namespace kernels {

Tensor cast(const Tensor& x, DType dtype) {
  Tensor result = uninitialized(x.shape(), dtype);
  copy_into(result, x);
  return result;
}

Tensor converted(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? detail::value_of(x) : cast(x, dtype);
}

Tensor packed(const Tensor& x) { return array_of(x).contiguous ? detail::value_of(x) : copied(x); }

void no_kernel_for(DType dtype) {
  detail::fail("this op cannot compute in {}; convert its input with to(x, DType::f32)", dtype);
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return detail::value_of(x);
  if (array_of(x).contiguous) return view(x, shape, detail::row_major_strides(shape));
  if (const auto strides = restrided(x, shape)) return view(x, shape, *strides);
  return view(packed(x), shape, detail::row_major_strides(shape));
}

Tensor as_rows(const Tensor& x) {
  if (x.rank() == 2) return detail::value_of(x);
  const AroundAxes last(x.shape(), x.rank() - 1);
  return reshaped(x, {last.outer, last.size});
}

Tensor channels_last(const Tensor& x) {
  const Axes order = channels_last_order(x.rank());
  return permuted(packed(permuted(x, order)), inverse_of(order));
}

Tensor copied(const Tensor& x) { return cast(x, x.dtype()); }

void fill(const Tensor& target, double value) {
  with_element(target.dtype(), [&]<class T>(T) {
    const T element = convert<T>(value);
    parallel_for(target.numel(), 1, [&, out = writable<T>(target)](Size begin, Size end) {
      std::fill(out + begin, out + end, element);
    });
  });
}

Tensor filled(const Shape& shape, detail::Scalar value, DType dtype) {
  if (const Size* integer = std::get_if<Size>(&value); integer != nullptr && dtype == DType::i64)
    return generate<Size>(shape, [each = *integer](Size) { return each; });
  Tensor result = uninitialized(shape, dtype);
  fill(result, std::visit([](auto number) { return static_cast<double>(number); }, value));
  return result;
}

Tensor counted(Size count) {
  return generate<Size>({count}, [](Size i) { return i; });
}

void copy_into(const Tensor& target, const Tensor& source) {
  if (target.dtype() == source.dtype() && detail::is_wide_float(target.dtype())) {
    return map_into<1>([](auto x) { return x; }, std::array{&target, &source});
  }
  if (target.dtype() == DType::f32 && detail::is_narrow(source.dtype()))
    return widen_into(target, source);
  with_element(target.dtype(), [&]<class To>(To) {
    with_element(source.dtype(), [&]<class From>(From) {
      map_elements_into<To, From>(target, [](From x) { return convert<To>(x); }, source);
    });
  });
}

void add_into(const Tensor& target, const Tensor& source) { map_over(std::plus{}, target, source); }

void write_region(Tensor& target, const detail::Region& region, const Tensor& source) {
  copy_into(view(target, region.shape, region.strides, region.start), source);
}

void add_into_slice(Tensor& target, const Range& range, const Tensor& source) {
  const detail::Array& from = array_of(source);
  if (range.step != 1 || !is_one_row(from)) {
    return add_into(source.rank() < target.rank() ? selected(target, range.axis, range.start)
                                                  : sliced(target, range),
                    source);
  }
  const AroundAxes around(target.shape(), range.axis);
  const Size run = range.count * around.inner;
  with_float(from.dtype, [&]<class T>(T) {
    for (Size outer = 0; outer < around.outer; ++outer) {
      T* row = writable<T>(target) + (outer * around.size + range.start) * around.inner;
      map_row(std::plus{}, run, std::array{row}, row, elements<T>(source) + outer * run);
    }
  });
}

Tensor joined(std::span<const Tensor> parts, Size axis, const Shape& shape) {
  Tensor result = uninitialized(shape, parts[0].dtype());
  if (result.numel() == 0) return result;
  const AroundAxes around(shape, axis);
  const Size position_bytes = around.inner * detail::item_size(result.dtype());
  Size start = 0;
  for (const Tensor& part : parts) {
    const bool stacks = part.rank() < shape.size();
    const Size count = stacks ? 1 : part.size(axis);
    if (around.outer == 1 && array_of(part).contiguous) {
      std::memcpy(writable<std::byte>(result) + start * position_bytes, elements<std::byte>(part),
                  count * position_bytes);
    } else {
      copy_into(stacks ? selected(result, axis, start) : sliced(result, {axis, start, count}),
                part);
    }
    start += count;
  }
  return result;
}

}  // namespace kernels
}  // namespace spool
