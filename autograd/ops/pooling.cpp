#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/image_batch.hpp>
#include <spool/autograd/ops/detail/reduced.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>

namespace spool {

using detail::DeviceOf;
using detail::ImageBatch;
using detail::Slide;
using detail::Window;

namespace {

Window pooling_window(const ImageBatch& frame, Size2 kernel, std::optional<Size2> stride,
                      Size2 padding, Size2 dilation, bool ceil_mode) {
  Window result = frame.window(kernel, stride.value_or(kernel), padding, dilation);
  frame.size_outputs(result, ceil_mode);
  for (const Slide& slide : {result.rows, result.columns}) {
    for (Size position = 0; position < slide.output; ++position) {
      if (slide.first_inside(position) >= slide.input ||
          2 * slide.padding > ImageBatch::span_of(slide)) {
        frame.refuse(fmt::format("a padding of {} is too much for a window of {}", slide.padding,
                                 slide.kernel));
      }
    }
  }
  return result;
}

// Once its winners are known, max pooling is linear, and it and its transpose are each other's
// derivatives.

Tensor unpooled(const Tensor& dy, const Tensor& winners, const Window& window);

Tensor pooled(Tensor value, const Tensor& x, const Tensor& winners, const Window& window) {
  return record("max_pool", std::move(value),
                wrt(x, [=](const Tensor& dy) { return unpooled(dy, winners, window); }));
}

Tensor unpooled(const Tensor& dy, const Tensor& winners, const Window& window) {
  return record("max_unpool", primitives::add_to_winners(dy, winners, window),
                wrt(dy, [=](const Tensor& dx) {
                  return pooled(primitives::read_winners(dx, winners, window), dx, winners, window);
                }));
}

Tensor max_pool(const ImageBatch& frame, Size2 kernel, const MaxPoolOptions& options) {
  const Window window = pooling_window(frame, kernel, options.stride, options.padding,
                                       options.dilation, options.ceil_mode);
  if (window.rows.kernel * window.columns.kernel > detail::most_pooled_taps)
    frame.refuse(fmt::format("a window holds at most {} elements", detail::most_pooled_taps));
  detail::Maxima maxima = primitives::window_maxima(frame.images, window);
  return frame.restored(pooled(std::move(maxima.values), frame.images, maxima.winners, window));
}

/// How many elements each window along an axis averages.
Tensor window_counts(const DeviceOf& same_device, const Slide& slide, bool include_padding) {
  const Size margin = include_padding ? slide.padding : 0;
  const Tensor starts = same_device.arange(slide.output) * slide.stride - slide.padding;
  return minimum(starts + slide.kernel, slide.input + margin) - maximum(starts, -margin);
}

Tensor avg_pool(const ImageBatch& frame, Size2 kernel, const AvgPoolOptions& options) {
  const Window window =
      pooling_window(frame, kernel, options.stride, options.padding, 1, options.ceil_mode);
  if (options.divisor_override == 0) frame.refuse("divisor_override is 0");
  Window by_channel = window;
  by_channel.groups = std::max<Size>(frame.images.size(1), 1);
  // Against this unit no sum overflows where its mean would not.
  const double unit = detail::unit_for_sum(window.rows.kernel * window.columns.kernel);
  const DeviceOf same_device(frame.images);
  const Tensor boxes =
      same_device.full({frame.images.size(1), 1, window.rows.kernel, window.columns.kernel},
                       1 / unit, frame.images.dtype());
  const Tensor counts =
      options.divisor_override
          ? same_device.integer(*options.divisor_override)
          : outer(window_counts(same_device, window.rows, options.count_include_pad),
                  window_counts(same_device, window.columns, options.count_include_pad));
  return frame.restored(detail::convolved(frame.images, boxes, {}, by_channel) /
                        (to(counts, boxes.dtype()) / unit));
}

}  // namespace

Tensor max_pool1d(const Tensor& x, Size kernel, const MaxPoolOptions& options) {
  return max_pool({"max_pool1d", 1, x}, kernel, options);
}

Tensor max_pool2d(const Tensor& x, Size2 kernel, const MaxPoolOptions& options) {
  return max_pool({"max_pool2d", 2, x}, kernel, options);
}

Tensor avg_pool1d(const Tensor& x, Size kernel, const AvgPoolOptions& options) {
  return avg_pool({"avg_pool1d", 1, x}, kernel, options);
}

Tensor avg_pool2d(const Tensor& x, Size2 kernel, const AvgPoolOptions& options) {
  return avg_pool({"avg_pool2d", 2, x}, kernel, options);
}

}  // namespace spool
