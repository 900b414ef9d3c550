#include <algorithm>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/image_batch.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/accumulator.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::convolved;
using detail::ImageBatch;
using detail::Slide;
using detail::Window;

namespace {

// Convolution is linear in its input and in its weight, so it and its two transposes are each
// other's derivatives.

Tensor to_input(const Tensor& dy, const Tensor& weight, const Window& window);
Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window);

/// `to_weight`, for which the examples of a `vmap` that share the weight join the batch of images.
struct FilterGradient {
  Tensor dy, x;
  Window window;

  friend void accumulate(detail::Accumulator& total, const FilterGradient& gradient) {
    const auto& [dy, x, window] = gradient;
    const auto level = total.level_to_sum(dy, x);
    if (!level) return accumulate(total, to_weight(dy, x, window));
    accumulate(total, FilterGradient{flatten(leave(dy, *level), 0, 1),
                                     flatten(leave(x, *level), 0, 1), window});
  }
};

Tensor to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  return record("conv_transpose", primitives::convolve_to_input(dy, weight, window),
                wrt(dy, [=](const Tensor& dx) { return convolved(dx, weight, {}, window); }),
                wrt(weight, [=](const Tensor& dx) { return FilterGradient{dy, dx, window}; }));
}

Tensor to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  return record("conv_weight", primitives::convolve_to_weight(dy, x, window),
                wrt(dy, [=](const Tensor& dw) { return convolved(x, dw, {}, window); }),
                wrt(x, [=](const Tensor& dw) { return to_input(dy, dw, window); }));
}

/// Checks the weight and the bias, and returns the weight in two dimensions.
Tensor checked_filters(const ImageBatch& frame, const Tensor& weight, const Tensor& bias,
                       Size groups, bool is_transposed) {
  if (weight.rank() != frame.dimensions() + 2 || groups <= 0 || weight.size(0) % groups != 0 ||
      frame.images.size(1) != (is_transposed ? weight.size(0) : weight.size(1) * groups)) {
    frame.refuse(fmt::format(
        "with {} groups, the weight {} is not {}", groups, weight.shape(),
        is_transposed ? "[in, out / groups, kernel...]" : "[out, in / groups, kernel...]"));
  }
  const Size out = is_transposed ? weight.size(1) * groups : weight.size(0);
  if (bias.defined() && bias.shape() != Shape{out})
    frame.refuse(fmt::format("the bias is {}, not [{}]", bias.shape(), out));
  return frame.lifted(weight);
}

/// Only the CPU has a method that mixes taps. Under `vmap`, the examples join the batch.
Window noting_masked_taps(Window window, const Tensor& images, const Tensor& filters) {
  const Size examples = detail::all_examples(images).numel() / std::max<Size>(images.numel(), 1);
  const Size batch = images.size(0) * std::max<Size>(examples, 1);
  window.has_masked_taps =
      primitives::is_readable(filters) &&
      primitives::has_masked_taps(detail::fusion::computed(filters), window, batch);
  return window;
}

Tensor convolution(std::string_view op, Size dimensions, const Tensor& x, const Tensor& weight,
                   const Tensor& bias, const ConvOptions& options) {
  const DType dtype = detail::float_type(op, {x, weight, bias});
  const ImageBatch frame(op, dimensions, to(x, dtype));
  const Tensor filters = checked_filters(frame, to(weight, dtype), bias, options.groups, false);
  Window window = frame.window({filters.size(2), filters.size(3)}, options.stride, options.padding,
                               options.dilation, options.groups);
  if (options.padding.keeps_size) {
    for (Slide* slide : {&window.rows, &window.columns}) {
      if (slide->stride != 1) frame.refuse("Padding::same() needs a stride of 1");
      slide->padding = (ImageBatch::span_of(*slide) - 1) / 2;
      slide->output = slide->input;
    }
  } else {
    frame.size_outputs(window);
  }
  return frame.restored(convolved(frame.images, filters, detail::to_if_defined(bias, dtype),
                                  noting_masked_taps(window, frame.images, filters)));
}

Tensor transposed_convolution(std::string_view op, Size dimensions, const Tensor& x,
                              const Tensor& weight, const Tensor& bias,
                              const ConvTransposeOptions& options) {
  const DType dtype = detail::float_type(op, {x, weight, bias});
  const ImageBatch frame(op, dimensions, to(x, dtype));
  const Tensor filters = checked_filters(frame, to(weight, dtype), bias, options.groups, true);
  Window window = frame.window({filters.size(2), filters.size(3)}, options.stride, options.padding,
                               options.dilation, options.groups);
  const auto reverse = [&](Slide& slide, Size extra) {
    if (extra < 0 || extra >= std::max(slide.stride, slide.dilation)) {
      frame.refuse(
          fmt::format("output_padding is {}; it must be below the stride or the dilation", extra));
    }
    slide.output = slide.input;
    slide.input =
        (slide.output - 1) * slide.stride - 2 * slide.padding + ImageBatch::span_of(slide) + extra;
    if (slide.input <= 0)
      frame.refuse(fmt::format("a padding of {} leaves no output", slide.padding));
  };
  reverse(window.rows, dimensions == 1 ? 0 : options.output_padding.height);
  reverse(window.columns, options.output_padding.width);
  const Tensor y =
      to_input(frame.images, filters, noting_masked_taps(window, frame.images, filters));
  return frame.restored(bias.defined() ? y + reshape(bias, {bias.size(0), 1, 1}) : y);
}

}  // namespace

Tensor detail::convolved(const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Window& window) {
  return record("conv", primitives::convolve(x, weight, bias, window),
                wrt(
                    x, [=](const Tensor& dy) { return to_input(dy, weight, window); },
                    [=](const Tensor& dx) { return convolved(dx, weight, {}, window); }),
                wrt(weight, [=](const Tensor& dy) { return FilterGradient{dy, x, window}; }),
                wrt(bias, [](const Tensor& dy) { return sum(dy, {0, 2, 3}); }));
}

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

}  // namespace spool
