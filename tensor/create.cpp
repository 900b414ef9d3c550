#include <cmath>

#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool {

using detail::DeviceOf;
using detail::fail;
using detail::Literal;

namespace {

void collect(const Literal& literal, const Shape& shape, Size depth,
             std::vector<const Literal*>& numbers) {
  const bool fits = literal.is_list
                        ? depth < shape.size() && std::ssize(literal.items) == shape[depth]
                        : depth == shape.size();
  if (!fits) fail("tensor: the lists are ragged; the first ones give the shape {}", shape);
  if (!literal.is_list) numbers.push_back(&literal);
  for (const Literal& item : literal.items) collect(item, shape, depth + 1, numbers);
}

/// Of values that were made on the CPU.
Tensor placed(const Tensor& values, DType dtype) {
  return detail::moved(detail::converted(values, dtype), default_device());
}

}  // namespace

Tensor full(const Shape& shape, double value, DType dtype) {
  return DeviceOf(default_device()).full(shape, value, dtype);
}

Tensor detail::full_of_integer(const Shape& shape, Size value, DType dtype) {
  return DeviceOf(default_device()).full(shape, value, dtype);
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0.0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1.0, dtype); }
Tensor full_like(const Tensor& x, double value) {
  return DeviceOf(x).full(x.shape(), value, x.dtype());
}
Tensor zeros_like(const Tensor& x) { return full_like(x, 0.0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1.0); }

Tensor eye(Size size, DType dtype) { return DeviceOf(default_device()).eye(size, dtype); }

Tensor linspace(double first, double last, Size count, DType dtype) {
  if (count < 0) fail("linspace: the count is {}; it must not be negative", count);
  const auto intervals = static_cast<double>(std::max<Size>(count - 1, 1));
  // Each half is measured from its own end, which it so meets exactly. The span itself may
  // overflow.
  const double step = intervals == 1 ? 0 : (last / 2 - first / 2) / intervals * 2;
  const auto point = [=](Size i) {
    const auto steps = static_cast<double>(i);
    return 2 * steps <= intervals ? first + steps * step : last - (intervals - steps) * step;
  };
  return placed(kernels::generate<double>({count}, point), dtype);
}

Tensor detail::integer_range(Size start, Size stop, Size step) {
  Size span = 0;
  if (step == 0 || __builtin_sub_overflow(stop, start, &span)) {
    fail("arange: cannot go from {} to {} in steps of {}", start, stop, step);
  }
  const bool advances = step > 0 ? span > 0 : span < 0;
  const Size count = advances ? (span - (step > 0 ? 1 : -1)) / step + 1 : 0;
  return placed(kernels::generate<Size>({count}, [=](Size i) { return start + i * step; }),
                DType::i64);
}

Tensor detail::float_range(double start, double stop, double step) {
  const double count = std::ceil((stop - start) / step);
  if (!(std::abs(count) < 1e18)) {
    fail("arange: cannot go from {} to {} in steps of {}", start, stop, step);
  }
  const auto point = [=](Size i) { return start + static_cast<double>(i) * step; };
  const Shape shape{static_cast<Size>(std::max(count, 0.0))};
  return placed(kernels::generate<double>(shape, point), default_dtype());
}

Tensor detail::uninitialized_for(std::size_t count, const Shape& shape, DType dtype) {
  if (std::cmp_not_equal(count, shape.numel())) {
    fail("tensor: {} values cannot fill the shape {}, which holds {}", count, shape, shape.numel());
  }
  return uninitialized(shape, dtype);
}

Tensor tensor(const Literal& values, std::optional<DType> dtype) {
  Shape shape;
  for (const Literal* level = &values; level->is_list; level = level->items.data()) {
    shape.push_back(std::ssize(level->items));
    if (level->items.empty()) break;
  }
  std::vector<const Literal*> numbers;
  collect(values, shape, 0, numbers);

  DType found = numbers.empty() ? DType::f64 : DType::boolean;
  for (const Literal* number : numbers) found = detail::promoted(found, number->dtype);
  if (is_floating(found)) {
    const Tensor reals = kernels::generate<double>(shape, [&](Size i) { return numbers[i]->real; });
    Tensor result = detail::converted(reals, dtype.value_or(default_dtype()));
    for (std::size_t i = 0; dtype == DType::i64 && i < numbers.size(); ++i) {
      if (!is_floating(numbers[i]->dtype)) detail::writable<Size>(result)[i] = numbers[i]->integer;
    }
    return placed(result, result.dtype());
  }
  const Tensor integers =
      kernels::generate<Size>(shape, [&](Size i) { return numbers[i]->integer; });
  return placed(integers, dtype.value_or(found));
}

}  // namespace spool
