#include <algorithm>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/copy.hpp>
#include <spool/tensor/kernels/windows.hpp>

namespace spool {

using detail::fail;
using kernels::Slide;
using kernels::Window;

namespace {

// Convolution is linear in its input and in its weight, so it and its two transposes are each
// other's derivatives.

Tensor to_input(const Tensor& dy, const Tensor& weight, const Window& window);
Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window);

Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window) {
  return record("conv", kernels::convolve(x, weight, bias, window),
                wrt(x, [=](const Tensor& dy) { return to_input(dy, weight, window); }),
                wrt(weight, [=](const Tensor& dy) { return to_weight(dy, x, window); }),
                wrt(bias, [](const Tensor& dy) { return sum(dy, {0, 2, 3}); }));
}

Tensor to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  return record("conv_transpose", kernels::convolve_to_input(dy, weight, window),
                wrt(dy, [=](const Tensor& dx) { return convolved(dx, weight, {}, window); }),
                wrt(weight, [=](const Tensor& dx) { return to_weight(dy, dx, window); }));
}

Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  return record("conv_weight", kernels::convolve_to_weight(dy, x, window),
                wrt(dy, [=](const Tensor& dw) { return convolved(x, dw, {}, window); }),
                wrt(x, [=](const Tensor& dw) { return to_input(dy, dw, window); }));
}

/// Runs an op in one or two dimensions, batched or not, as a batched op in two.
class Frame {
 public:
  Frame(std::string_view op, Size dimensions, const Tensor& x)
      : op_(op), dimensions_(dimensions), shape_(x.shape()) {
    if (x.rank() != dimensions + 1 && x.rank() != dimensions + 2) {
      refuse(fmt::format("it must be [batch, channels, {}], with or without the batch",
                         dimensions == 1 ? "length" : "height, width"));
    }
    detail::require_floating(op, x);
    images = lifted(is_batched() ? x : unsqueeze(x, 0));
  }

  Tensor lifted(const Tensor& x) const { return dimensions_ == 1 ? unsqueeze(x, 2) : x; }

  Tensor restored(const Tensor& y) const {
    const Tensor batch = dimensions_ == 1 ? squeeze(y, 2) : y;
    return is_batched() ? batch : squeeze(batch, 0);
  }

  /// A window whose outputs are yet to be sized.
  Window window(Size2 kernel, Size2 stride, Size2 padding, Size2 dilation, Size groups = 1) const {
    constexpr Size limit = Size{1} << 30;
    const auto check = [&](std::string_view name, Size2 sizes, Size least) {
      if (std::min(sizes.height, sizes.width) >= least &&
          std::max(sizes.height, sizes.width) <= limit)
        return;
      refuse(fmt::format("the {} {} x {} is outside [{}, {}]", name, sizes.height, sizes.width,
                         least, limit));
    };
    check("kernel", kernel, 1);
    check("stride", stride, 1);
    check("padding", padding, 0);
    check("dilation", dilation, 1);
    const Slide rows{images.size(2), 0, kernel.height, stride.height, padding.height,
                     dilation.height};
    return {dimensions_ == 1 ? Slide{1, 0, 1, 1, 0, 1} : rows,
            {images.size(3), 0, kernel.width, stride.width, padding.width, dilation.width},
            groups};
  }

  void size_outputs(Window& window, bool ceil_mode = false) const {
    for (Slide* slide : {&window.rows, &window.columns}) {
      const Size room =
          slide->input + 2 * slide->padding - span_of(*slide) + (ceil_mode ? slide->stride - 1 : 0);
      if (room < 0 || slide->input == 0) {
        refuse(fmt::format("a window that spans {} does not fit a size of {} with padding {}",
                           span_of(*slide), slide->input, slide->padding));
      }
      slide->output = room / slide->stride + 1;
      if (ceil_mode && slide->source(slide->output - 1, 0) >= slide->input) --slide->output;
    }
  }

  /// Checks the weight and the bias, and returns the weight in two dimensions.
  Tensor filters(const Tensor& weight, const Tensor& bias, Size groups, bool is_transposed) const {
    if (weight.rank() != dimensions_ + 2 || groups <= 0 || weight.size(0) % groups != 0 ||
        images.size(1) != (is_transposed ? weight.size(0) : weight.size(1) * groups)) {
      refuse(fmt::format(
          "with {} groups, the weight {} is not {}", groups, weight.shape(),
          is_transposed ? "[in, out / groups, kernel...]" : "[out, in / groups, kernel...]"));
    }
    const Size out = is_transposed ? weight.size(1) * groups : weight.size(0);
    if (bias.defined() && bias.shape() != Shape{out})
      refuse(fmt::format("the bias is {}, not [{}]", bias.shape(), out));
    return lifted(weight);
  }

  Window pooling_window(Size2 kernel, std::optional<Size2> stride, Size2 padding, Size2 dilation,
                        bool ceil_mode) const {
    Window result = window(kernel, stride.value_or(kernel), padding, dilation);
    size_outputs(result, ceil_mode);
    for (const Slide& slide : {result.rows, result.columns}) {
      for (Size position = 0; position < slide.output; ++position) {
        if (slide.first_inside(position) >= slide.input || 2 * slide.padding > span_of(slide)) {
          refuse(fmt::format("a padding of {} is too much for a window of {}", slide.padding,
                             slide.kernel));
        }
      }
    }
    return result;
  }

  static Size span_of(const Slide& slide) { return slide.dilation * (slide.kernel - 1) + 1; }

  [[noreturn]] void refuse(const std::string& reason) const {
    fail("{}: the input is {}: {}", op_, shape_, reason);
  }

  Tensor images;

 private:
  bool is_batched() const { return shape_.size() == dimensions_ + 2; }

  std::string_view op_;
  Size dimensions_;
  Shape shape_;
};

Tensor convolution(std::string_view op, Size dimensions, const Tensor& x, const Tensor& weight,
                   const Tensor& bias, const ConvOptions& options) {
  const DType dtype = detail::float_type(op, {x, weight, bias});
  const Frame frame(op, dimensions, to(x, dtype));
  const Tensor filters = frame.filters(to(weight, dtype), bias, options.groups, false);
  Window window = frame.window({filters.size(2), filters.size(3)}, options.stride, options.padding,
                               options.dilation, options.groups);
  if (options.padding.keeps_size) {
    for (Slide* slide : {&window.rows, &window.columns}) {
      if (slide->stride != 1) frame.refuse("Padding::same() needs a stride of 1");
      slide->padding = (Frame::span_of(*slide) - 1) / 2;
      slide->output = slide->input;
    }
  } else {
    frame.size_outputs(window);
  }
  return frame.restored(
      convolved(frame.images, filters, detail::to_if_defined(bias, dtype), window));
}

Tensor transposed_convolution(std::string_view op, Size dimensions, const Tensor& x,
                              const Tensor& weight, const Tensor& bias,
                              const ConvTransposeOptions& options) {
  const DType dtype = detail::float_type(op, {x, weight, bias});
  const Frame frame(op, dimensions, to(x, dtype));
  const Tensor filters = frame.filters(to(weight, dtype), bias, options.groups, true);
  Window window = frame.window({filters.size(2), filters.size(3)}, options.stride, options.padding,
                               options.dilation, options.groups);
  const auto reverse = [&](Slide& slide, Size extra) {
    if (extra < 0 || extra >= std::max(slide.stride, slide.dilation)) {
      frame.refuse(
          fmt::format("output_padding is {}; it must be below the stride or the dilation", extra));
    }
    slide.output = slide.input;
    slide.input =
        (slide.output - 1) * slide.stride - 2 * slide.padding + Frame::span_of(slide) + extra;
    if (slide.input <= 0)
      frame.refuse(fmt::format("a padding of {} leaves no output", slide.padding));
  };
  reverse(window.rows, dimensions == 1 ? 0 : options.output_padding.height);
  reverse(window.columns, options.output_padding.width);
  const Tensor y = to_input(frame.images, filters, window);
  return frame.restored(bias.defined() ? y + reshape(bias, {bias.size(0), 1, 1}) : y);
}

// Once its winners are known, max pooling is linear, and it and its transpose are each other's
// derivatives.

Tensor unpooled(const Tensor& dy, const Tensor& winners, const Window& window);

Tensor pooled(Tensor value, const Tensor& x, const Tensor& winners, const Window& window) {
  return record("max_pool", std::move(value),
                wrt(x, [=](const Tensor& dy) { return unpooled(dy, winners, window); }));
}

Tensor unpooled(const Tensor& dy, const Tensor& winners, const Window& window) {
  return record("max_unpool", kernels::add_to_winners(dy, winners, window),
                wrt(dy, [=](const Tensor& dx) {
                  return pooled(kernels::read_winners(dx, winners, window), dx, winners, window);
                }));
}

Tensor max_pool(const Frame& frame, Size2 kernel, const MaxPoolOptions& options) {
  const Window window = frame.pooling_window(kernel, options.stride, options.padding,
                                             options.dilation, options.ceil_mode);
  if (window.rows.kernel * window.columns.kernel > kernels::most_pooled_taps)
    frame.refuse(fmt::format("a window holds at most {} elements", kernels::most_pooled_taps));
  kernels::Maxima maxima = kernels::window_maxima(frame.images, window);
  return frame.restored(pooled(std::move(maxima.values), frame.images, maxima.winners, window));
}

/// How many elements each window along an axis averages.
Tensor window_counts(const Slide& slide, bool include_padding) {
  const Size margin = include_padding ? slide.padding : 0;
  const Tensor starts = arange(slide.output) * slide.stride - slide.padding;
  return minimum(starts + slide.kernel, slide.input + margin) - maximum(starts, -margin);
}

Tensor avg_pool(const Frame& frame, Size2 kernel, const AvgPoolOptions& options) {
  const Window window =
      frame.pooling_window(kernel, options.stride, options.padding, 1, options.ceil_mode);
  if (options.divisor_override == 0) frame.refuse("divisor_override is 0");
  const Shape& shape = frame.images.shape();
  const Tensor planes = reshape(frame.images, {shape[0] * shape[1], 1, shape[2], shape[3]});
  const Tensor box = ones({1, 1, window.rows.kernel, window.columns.kernel}, planes.dtype());
  const Tensor sums = reshape(convolved(planes, box, {}, window),
                              {shape[0], shape[1], window.rows.output, window.columns.output});
  if (options.divisor_override) return frame.restored(sums / *options.divisor_override);
  return frame.restored(sums / outer(window_counts(window.rows, options.count_include_pad),
                                     window_counts(window.columns, options.count_include_pad)));
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolution("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolution("conv2d", 2, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return transposed_convolution("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return transposed_convolution("conv_transpose2d", 2, x, weight, bias, options);
}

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
