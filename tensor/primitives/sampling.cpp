#include <numbers>

#include <spool/tensor/primitives/map.hpp>
#include <spool/tensor/primitives/primitives.hpp>
#include <spool/tensor/primitives/sampling.hpp>

namespace spool::detail::primitives {
namespace {

/// Takes a stretch of a generator's stream, to hand it out in pieces of uniform numbers.
class Uniforms {
 public:
  Uniforms(Generator& generator, const Shape& shape, DType dtype)
      : next_(generator), dtype_(widened(dtype)) {
    skip(generator, shape.numel());
  }

  Tensor next(Size count) {
    return draw(default_device(), {count}, dtype_, Draw::Uniform{}, next_);
  }

 private:
  Generator next_;
  DType dtype_;
};

/// The tensor whose elements are those of one `piece(count)` after another, stretched.
Tensor in_pieces(const Shape& shape, DType dtype, ScaleAndShift stretch, const auto& piece) {
  // A device that computes in extra precision must start from the same two numbers.
  if (dtype != DType::f64)
    stretch = {static_cast<float>(stretch.scale), static_cast<float>(stretch.shift)};
  const auto stretched = [&](Size count) {
    Tensor values = piece(count);
    // Apart, so that every processor rounds them alike.
    if (stretch.scale != 1) map_over([stretch](auto x) { return x * stretch.scale; }, values);
    if (stretch.shift != 0) map_over([stretch](auto x) { return x + stretch.shift; }, values);
    return fusion::computed(values);
  };
  if (default_device() != Device::cpu())
    return reshaped(converted(stretched(shape.numel()), dtype), shape);
  constexpr Size step = Size{1} << 18;
  Tensor result = uninitialized(shape, dtype);
  for (Size first = 0; first < result.numel(); first += step) {
    const Size count = std::min(step, result.numel() - first);
    kernels::copy_into(kernels::view(result, {count}, {1}, first), stretched(count));
  }
  return result;
}

Tensor uniform(const Shape& shape, DType dtype, Generator& generator, ScaleAndShift stretch) {
  Uniforms uniforms(generator, shape, dtype);
  return in_pieces(shape, dtype, stretch, [&](Size count) {
    Tensor values = uniforms.next(count);
    if (!is_narrow(dtype) || stretch.scale != 1) return values;
    // Rounding to the nearest could reach 1.
    const double steps = dtype == DType::bf16 ? 0x1p8 : 0x1p11;
    return map([steps](auto x) { return floor(x * steps) / steps; }, values);
  });
}

Tensor normal(const Shape& shape, DType dtype, Generator& generator, ScaleAndShift stretch) {
  const auto box_muller = [](auto radius, auto turn) {
    return sqrt(-2 * log(1 - radius)) * cos(2 * std::numbers::pi * turn);
  };
  Uniforms radii(generator, shape, dtype), turns(generator, shape, dtype);
  return in_pieces(shape, dtype, stretch, [&](Size count) {
    return map(box_muller, radii.next(count), turns.next(count));
  });
}

}  // namespace

Tensor draw(Device device, const Shape& shape, DType dtype, decltype(Draw::law) law,
            Generator& generator) {
  return drawn_for_each(shape, [&](const Shape& whole) {
    Tensor result = drawn(device, {generator, whole, dtype, law});
    skip(generator, result.numel());
    return result;
  });
}

Tensor draw_uniform(const Shape& shape, DType dtype, Generator& generator, ScaleAndShift stretch) {
  return drawn_for_each(
      shape, [&](const Shape& whole) { return uniform(whole, dtype, generator, stretch); });
}

Tensor draw_normal(const Shape& shape, DType dtype, Generator& generator, ScaleAndShift stretch) {
  return drawn_for_each(
      shape, [&](const Shape& whole) { return normal(whole, dtype, generator, stretch); });
}

}  // namespace spool::detail::primitives
