// Constants, counts and random numbers.

#include <bit>
#include <cmath>

#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/layout/views.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail::gpu {
namespace {

constexpr std::size_t most_constants = 1024;

/// A launch that fills the contiguous `y`, with `random_bits(seed, origin + item)` for each
/// element.
Launch drawing(Gpu& gpu, std::string_view name, const Tensor& y, const Generator& generator) {
  Launch launch(gpu, name, y.shape());
  launch.write("y", y)
      .integer("seed", static_cast<Size>(generator.seed()))
      .integer("origin", static_cast<Size>(generator.position()));
  return launch;
}

void draw_by(Gpu& gpu, const Tensor& y, const Generator& generator, Draw::Uniform /*law*/) {
  drawing(gpu, "uniform", y, generator).for_each_element(R"(
  const int digits = sizeof(y_type) == 8 ? 53 : 24;
  set_y(0, (y_type)(random_bits(seed, (ulong)origin + item) >> (64 - digits)) / (y_type)(1UL << digits));)");
}

void draw_by(Gpu& gpu, const Tensor& y, const Generator& generator, Draw::Integers law) {
  drawing(gpu, "integers", y, generator)
      .integer("low", law.low)
      .integer("high", law.high)
      .for_each_element(R"(
  set_y(0, (ulong)low + mul_hi(random_bits(seed, (ulong)origin + item), (ulong)high - (ulong)low));)");
}

void draw_by(Gpu& gpu, const Tensor& y, const Generator& generator, Draw::DropoutMask law) {
  drawing(gpu, "dropout_mask", y, generator)
      .integer("threshold", static_cast<Size>(std::ldexp(law.p, 32)))
      .number("kept", law.p < 1 ? 1 / (1 - law.p) : 0, y.dtype())
      .for_each_element(R"(
  set_y(0, (long)(random_bits(seed, (ulong)origin + item) >> 32) < threshold ? 0 : kept);)");
}

}  // namespace

Tensor Gpu::filled(const Shape& shape, Scalar value, DType dtype) {
  // The CPU rounds the value, or words the error.
  const Tensor rounded = primitives::filled(Device::cpu(), {}, value, dtype);
  const Tensor number = converted(rounded, is_floating(dtype) ? DType::f64 : DType::i64);
  const Size bits = *elements<Size>(number);
  const auto make = [&](const Shape& sizes) {
    Tensor y = blank(sizes, dtype);
    Launch(*this, "fill", sizes)
        .write("y", y)
        .number("value", is_floating(dtype) ? Scalar(std::bit_cast<double>(bits)) : bits,
                computed_type(dtype))
        .pointwise([] { return std::string("\n  set_y(0, value);"); });
    return y;
  };
  if (shape.numel() != 1) return make(shape);
  const std::scoped_lock lock(constants_mutex_);
  if (constants_.size() > most_constants) constants_.clear();
  Tensor& constant = constants_[{dtype, bits}];
  if (!constant.defined()) constant = make({});
  return layout::view(constant, shape, row_major_strides(shape));
}

Tensor Gpu::counted(Size count) {
  Tensor y = blank({count}, DType::i64);
  Launch(*this, "count", {count}).write("y", y).for_each_element("\n  set_y(0, item);");
  return y;
}

Tensor Gpu::drawn(const Draw& draw) {
  Tensor y = blank(draw.shape, draw.dtype);
  std::visit([&](auto law) { draw_by(*this, y, draw.generator, law); }, draw.law);
  return y;
}

Tensor Gpu::draw_bernoulli(const Tensor& probabilities, Generator& generator) {
  faults_.check(probabilities, {0.0, 1.0}, "bernoulli: the probability ", " is outside [0, 1]");
  Tensor y = blank(probabilities.shape(), probabilities.dtype());
  // An integer is below a number if it is below that number's ceiling.
  drawing(*this, "bernoulli", y, generator).read("p", probabilities).for_each_element(R"(
  set_y(0, (long)(random_bits(seed, (ulong)origin + item) >> 11) < (long)ceil((wide)p(0) * (wide)(1L << 53)));)");
  skip(generator, y.numel());
  return y;
}

}  // namespace spool::detail::gpu
