#pragma once

#include <spool/autograd/ops/convolution.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/tensor/primitives/derived.hpp>

/// What convolution and pooling share.
namespace spool::detail {

/// Runs an op in one or two dimensions, batched or not, as a batched op in two.
class ImageBatch {
 public:
  ImageBatch(std::string_view op, Size dimensions, const Tensor& x)
      : op_(op), dimensions_(dimensions), shape_(x.shape()) {
    if (x.rank() != dimensions + 1 && x.rank() != dimensions + 2) {
      refuse(fmt::format("it must be [batch, channels, {}], with or without the batch",
                         dimensions == 1 ? "length" : "height, width"));
    }
    require_floating(op, x);
    images = lifted(as_computed(is_batched() ? x : unsqueeze(x, 0)));
  }

  Size dimensions() const { return dimensions_; }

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

/// A convolution whose arguments are checked.
Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window);

}  // namespace spool::detail
