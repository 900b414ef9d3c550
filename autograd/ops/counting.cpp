#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>

namespace spool {

using detail::DeviceOf;

namespace {

void require_one_size(std::string_view op, const Tensor& x) {
  detail::refuse_batched(op, x, "its result's size differs between examples, so use looped");
}

/// For a sorted vector: whether each element differs from the one before it.
Tensor begins_run(const Tensor& sorted) {
  return cat({DeviceOf(sorted).ones({std::min<Size>(sorted.numel(), 1)}, DType::boolean),
              slice(sorted, 0, 1) != slice(sorted, 0, 0, -1)});
}

}  // namespace

Tensor nonzero(const Tensor& x) {
  require_one_size("nonzero", x);
  Tensor rest = primitives::repeated_positions(flatten(x.dtype() == DType::boolean ? x : x != 0));
  if (x.rank() == 0 || rest.numel() == 0)
    return DeviceOf(x).zeros({rest.numel(), x.rank()}, DType::i64);
  detail::Tensors positions(x.rank());
  for (Size axis = x.rank() - 1; axis > 0; --axis) {
    const Tensor outer = floor_divide(rest, x.size(axis));
    positions[axis] = std::exchange(rest, outer) - outer * x.size(axis);
  }
  positions[0] = rest;
  return transpose(stack(positions));
}

Tensor unique(const Tensor& x) {
  require_one_size("unique", x);
  const Tensor sorted = sort(flatten(x)).values;
  return sorted[begins_run(sorted)];
}

Unique unique_all(const Tensor& x) {
  require_one_size("unique_all", x);
  const auto [sorted, order] = sort(flatten(x));
  const Tensor is_first = begins_run(sorted), starts = primitives::repeated_positions(is_first);
  const Tensor ends = cat({slice(starts, 0, 1), DeviceOf(x).full({std::min<Size>(x.numel(), 1)},
                                                                 x.numel(), DType::i64)});
  return {
      detail::taken(sorted, 0, starts),
      reshape(detail::spread_taken(cumsum(is_first, 0) - 1, 0, order, order.shape()), x.shape()),
      ends - starts};
}

Tensor bincount(const Tensor& x, const Tensor& weights, Size min_length) {
  if (x.rank() != 1 || x.dtype() != DType::i64)
    detail::fail("bincount: needs a vector of i64, not {}{}", x.dtype(), x.shape());
  if (weights.defined() && weights.shape() != x.shape())
    detail::fail("bincount: the weights are {}, but the integers {}", weights.shape(), x.shape());
  if (min_length < 0)
    detail::fail("bincount: min_length is {}; it must not be negative", min_length);
  require_one_size("bincount", x);
  const auto only = [](const Tensor& scalar) {
    return *detail::elements<Size>(detail::packed(scalar));
  };
  if (x.numel() > 0 && only(amin(x)) < 0)
    detail::fail("bincount: there is no bin for {}, which is negative", only(amin(x)));
  const Size length = x.numel() == 0 ? 0 : std::min(only(amax(x)), INT64_MAX - 1) + 1;
  return detail::spread_taken(
      weights.defined() ? detail::as_number(weights) : DeviceOf(x).ones(x.shape(), DType::i64), 0,
      x, {std::max(length, min_length)});
}

}  // namespace spool
