#include <spool/tensor/kernels/convolution/methods.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/simd/folds.hpp>
#include <spool/tensor/kernels/simd/lanes.hpp>

namespace spool::kernels {
namespace {

/// Below these, Winograd's transforms of the images, or of the filters, cost what it saves.
constexpr Size winograd_channels = std::max<Size>(16, 2 * vector_bytes / sizeof(float)),
               winograd_positions = 160;

const Method& method_for(const Window& window, DType dtype, Size batch, Size in, Size out) {
  const Size lanes = vector_bytes / detail::item_size(dtype);
  const Size positions = batch * window.rows.output * window.columns.output;
  if (positions == 0 || in * window.rows.input * window.columns.input == 0) return planar;
  if (in == window.groups && out == in && in >= lanes) return depthwise;
  if (2 * out / window.groups < lanes) return planar;
  const auto is_plain = [](const Slide& slide) {
    return slide.kernel == 3 && slide.stride == 1 && slide.dilation == 1;
  };
  const bool suits_winograd = dtype == DType::f32 && window.groups == 1 &&
                              !window.has_masked_taps && is_plain(window.rows) &&
                              is_plain(window.columns) && std::min(in, out) >= winograd_channels &&
                              positions >= winograd_positions;
  return suits_winograd ? winograd : interleaved;
}

}  // namespace

bool has_masked_taps(const Tensor& weight, const Window& window, Size batch) {
  if (&method_for(window, weight.dtype(), batch, weight.size(1), weight.size(0)) != &winograd)
    return false;
  const auto is_zero = [](Lanes<float> tap) { return where(tap == 0, Lanes<float>(1), 0); };
  return sum_row(is_zero, weight.numel(), elements<float>(packed(weight))) != 0;
}

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window) {
  return method_for(window, x.dtype(), x.size(0), x.size(1), weight.size(0))
      .forward(x, weight, bias, window);
}

Tensor convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window) {
  return method_for(window, dy.dtype(), dy.size(0), weight.size(1) * window.groups, dy.size(1))
      .to_input(dy, weight, window);
}

Tensor convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window) {
  // A method may add one image after another, and f32 would lose digits over too many.
  if (const Size batch = x.size(0); batch > 512) {
    const auto part = [&](const Range& images) {
      return convolve_to_weight(sliced(dy, images), sliced(x, images), window);
    };
    Tensor total = part({0, 0, batch / 2});
    add_into(total, part({0, batch / 2, batch - batch / 2}));
    return total;
  }
  return method_for(window, x.dtype(), x.size(0), x.size(1), dy.size(1)).to_weight(dy, x, window);
}

}  // namespace spool::kernels
