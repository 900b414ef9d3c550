// `unfold`, and padding with a tensor's own elements.

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/adjoints.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>

namespace spool {

using detail::fail;

namespace {

Tensor padded_along(const Tensor& x, Size axis, Size before, Size after, PadMode mode) {
  const Size size = x.size(axis);
  if (size + std::min<Size>(before, 0) + std::min<Size>(after, 0) < 1)
    fail("pad: nothing is left of axis {} of {} to pad with", axis, x.shape());
  // As in PyTorch, a circle is cropped first, and a mirror shows what is then cropped.
  const Tensor kept = slice(x, axis, std::max<Size>(-before, 0), size + std::min<Size>(after, 0));
  const Tensor& shown = mode == PadMode::circular ? kept : x;
  const Size length = shown.size(axis), most = mode == PadMode::reflect ? length - 1 : length;
  if (mode != PadMode::replicate && std::max(before, after) > most)
    fail("pad: in this mode, axis {} of {} can grow by at most {} on a side, not by {}", axis,
         x.shape(), most, std::max(before, after));
  const auto margin = [&](Size count, bool is_before) {
    if (mode == PadMode::replicate)
      return broadcast_to(is_before ? slice(x, axis, 0, 1) : slice(x, axis, -1),
                          detail::resized(x.shape(), axis, count));
    if (mode == PadMode::circular)
      return is_before ? slice(shown, axis, length - count) : slice(shown, axis, 0, count);
    return flip(is_before ? slice(x, axis, 1, 1 + count) : slice(x, axis, most - count, most),
                axis);
  };
  std::vector<Tensor> parts;
  if (before > 0) parts.push_back(margin(before, true));
  parts.push_back(kept);
  if (after > 0) parts.push_back(margin(after, false));
  return parts.size() == 1 ? kept : cat(parts, axis);
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<Size>& amounts, PadMode mode) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.rank())
    fail("pad: needs two amounts for each of the last axes of {}, but got {}", x.shape(),
         amounts.size());
  Tensor result = x;
  for (Size k = 0; 2 * k < std::ssize(amounts); ++k)
    result = padded_along(result, x.rank() - 1 - k, amounts[2 * k], amounts[2 * k + 1], mode);
  return result;
}

Tensor unfold(const Tensor& x, Size axis, Size size, Size step) {
  axis = detail::checked_axis("unfold", axis, x);
  if (x.rank() == 0) return squeeze(unfold(unsqueeze(x, 0), 0, size, step < 1 ? step : 2), 0);
  if (size < 0 || size > x.size(axis) || step < 1)
    fail("unfold: cannot take windows of {}, {} apart, along axis {} of {}", size, step, axis,
         x.shape());
  const detail::DeviceOf same_device(x);
  const Tensor places = unsqueeze(same_device.arange((x.size(axis) - size) / step + 1) * step, 1) +
                        same_device.arange(size);
  Axes order = detail::axes_but(x.rank() + 1, detail::AxisSet().set(axis + 1));
  order.push_back(axis + 1);
  return permute(detail::taken(x, axis, places), order);
}

}  // namespace spool
