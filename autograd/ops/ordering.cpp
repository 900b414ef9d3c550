#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::Order;

namespace {

Size length_along(const Tensor& x, Size axis) { return x.rank() == 0 ? 1 : x.size(axis); }

Sorted leading(const OpName& op, const Tensor& x, Size axis, Order order, Size count) {
  const Tensor indices = record(op, primitives::sorted_positions(x, axis, order, {0, count}));
  return {detail::as_computed(gather(x, axis, indices)), indices};
}

Tensor position_of_first(const OpName& op, const Tensor& x, std::optional<Size> axis, Order order,
                         bool keepdim) {
  const Tensor lines = axis ? x : flatten(x);
  const Size along = detail::checked_axis(op.text, axis.value_or(0), lines);
  if (length_along(lines, along) == 0)
    detail::fail("{}: the reduced axis of {} has no elements", op.text, x.shape());
  const Tensor positions = record(op, primitives::first_position(lines, along, order));
  if (!keepdim) return squeeze(positions, along);
  return axis ? positions : reshape(positions, std::vector<Size>(x.rank(), 1));
}

}  // namespace

Sorted sort(const Tensor& x, Size axis, const SortOptions& options) {
  axis = detail::checked_axis("sort", axis, x);
  return leading("sort", x, axis, options.descending ? Order::descending : Order::ascending,
                 length_along(x, axis));
}

Sorted topk(const Tensor& x, Size k, Size axis, const TopkOptions& options) {
  axis = detail::checked_axis("topk", axis, x);
  if (k < (x.rank() == 0 ? 1 : 0) || k > length_along(x, axis)) {
    detail::fail("topk: cannot take {} elements from axis {} of {}", k, axis, x.shape());
  }
  return leading("topk", x, axis, options.largest ? Order::descending : Order::ascending, k);
}

Tensor argmax(const Tensor& x, std::optional<Size> axis, const ReduceOptions& options) {
  return position_of_first("argmax", x, axis, Order::descending, options.keepdim);
}

Tensor argmin(const Tensor& x, std::optional<Size> axis, const ReduceOptions& options) {
  return position_of_first("argmin", x, axis, Order::ascending, options.keepdim);
}

}  // namespace spool
