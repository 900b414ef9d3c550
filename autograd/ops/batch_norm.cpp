#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/formula.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::converted;
using detail::fail;
using detail::Tensors;
using primitives::map;

namespace {

/// The axes of `[batch, channels, ...]`.
struct Channels {
  explicit Channels(const Tensor& x) : layout{x.size(1)} {
    for (Size axis = 2; axis < x.rank(); ++axis) {
      others.push_back(axis);
      layout.push_back(1);
    }
    count = x.size(0) * detail::AroundAxes(x.shape(), 1).inner;
  }

  /// Makes `[channels]` broadcast along the others.
  Tensor spread(const Tensor& values) const { return reshape(values, layout); }
  Tensor mean_of(const Tensor& x) const { return spread(mean(x, others)); }

  Axes others{0};
  Shape layout;
  /// The elements of each channel.
  Size count;
};

constexpr auto restandardize = [](auto x, auto center, auto scale, auto shift) {
  return fma(x - center, scale, shift);
};

/// `(x - center) * scale + shift`, in one pass.
Tensor restandardized(const Tensor& x, const Tensor& center, const Tensor& scale,
                      const Tensor& shift) {
  return detail::record_pointwise(
      "batch_norm", map(restandardize, x, center, scale, shift),
      wrt(x, [scale](const Tensor& dy) { return dy * scale; }),
      wrt(center, [scale](const Tensor& dy) { return dy * -scale; }),
      wrt(scale, [x, center](const Tensor& dy) { return dy * (x - center); }),
      wrt(shift, [](const Tensor& dy) { return dy; }));
}

/// Each channel's mean is `origin + offset`. The origin has the input's dtype, and the rest the
/// widest float.
struct Moments {
  Tensor origin, offset, variance;
};

Moments moments_about(const Tensor& x, const Tensor& origin) {
  const auto [offset, squares] = primitives::channel_means(x, origin, x, origin);
  return {origin, offset,
          map([](auto mean, auto square) { return maximum(square - mean * mean, 0); }, offset,
              squares)};
}

Tensor means_of(const Moments& moments) {
  const Tensor origin = converted(moments.origin, moments.offset.dtype());
  return converted(map(std::plus{}, origin, moments.offset), moments.origin.dtype());
}

/// About the mean, as near as the input's dtype has it.
Moments recentered(const Moments& moments) {
  const Tensor origin = means_of(moments);
  const DType wide = moments.offset.dtype();
  return {origin,
          map([](auto from, auto to, auto offset) { return from - to + offset; },
              converted(moments.origin, wide), converted(origin, wide), moments.offset),
          moments.variance};
}

/// One pass is enough unless it starts several deviations from some mean, which costs digits. Off
/// the CPU it is all in the widest float, which has those to spare if the input is narrower.
Moments moments_of(const Tensor& x) {
  Tensor first = primitives::selected(x, 0, 0);
  while (first.rank() > 1) first = primitives::selected(first, 1, 0);
  const Moments rough = moments_about(x, primitives::copied(first));
  if (x.device() != Device::cpu() && rough.offset.dtype() != x.dtype()) return recentered(rough);
  const Tensor is_near =
      map([](auto offset, auto variance) { return where(offset * offset > 25 * variance, 0, 1); },
          rough.offset, rough.variance);
  return primitives::is_known_finite(is_near, 0.5) ? rough : moments_about(x, means_of(rough));
}

/// The gradients of the output in the input, the weight and the bias.
struct Standardizing {
  Tensor x, weight;
  Moments moments;
  double epsilon;

  Tensor inverse_deviation() const {
    return map([this](auto variance) { return 1 / sqrt(variance + epsilon); }, moments.variance);
  }

  Tensor output(const Tensor& bias) const {
    const NoGrad no_grad;
    const Tensor scale = inverse_deviation() * weight;
    return map(restandardize, x, for_x(moments.origin), for_x(scale),
               for_x(bias - moments.offset * scale));
  }

  /// In two passes.
  Tensors fused_gradients(const Tensor& dy, bool needs_input) const {
    const auto [mean_dy, products] =
        primitives::channel_means(dy, zeros_like(moments.origin), x, moments.origin);
    const Tensor inverse = inverse_deviation(), covariance = products - moments.offset * mean_dy;
    const Tensor slope = covariance * square(inverse);
    const Size count = Channels(x).count;
    const auto residual = [](auto x, auto d, auto origin, auto slope, auto level, auto scale) {
      return (d - fma(x - origin, slope, level)) * scale;
    };
    return {needs_input ? map(residual, x, dy, for_x(moments.origin), for_x(slope),
                              for_x(mean_dy - moments.offset * slope), for_x(inverse * weight))
                        : Tensor(),
            covariance * inverse * count, mean_dy * count};
  }

  Tensors recorded_gradients(const Tensor& dy) const {
    const Channels channels(x);
    const Tensor centered = deviations();
    const Tensor inverse = rsqrt(channels.mean_of(square(centered)) + epsilon);
    const Tensor normal = centered * inverse;
    return {(dy - channels.mean_of(dy) - normal * channels.mean_of(dy * normal)) *
                (inverse * channels.spread(weight)),
            sum(dy * normal, channels.others), sum(dy, channels.others)};
  }

  Tensors operator()(const Tensors& dys, const Tensors& /*ys*/, const Needs& needs) const {
    Tensors gradients = detail::creates_graph() ? recorded_gradients(dys[0])
                                                : fused_gradients(dys[0], needs.inputs[0]);
    if (needs.inputs[0] && (needs.outputs[1] || needs.outputs[2])) {
      const Channels channels(x);
      gradients[0] +=
          (channels.spread(dys[1]) + 2 * channels.spread(dys[2]) * deviations()) / channels.count;
    }
    return gradients;
  }

 private:
  /// From the mean, by ops. The origin keeps its rounding error out.
  Tensor deviations() const {
    const Tensor shifted = x - for_x(moments.origin);
    return shifted - Channels(x).mean_of(shifted);
  }

  Tensor for_x(const Tensor& values) const {
    return primitives::reshaped(converted(values, x.dtype()), Channels(x).layout);
  }
};

}  // namespace

BatchNormResult batch_norm(const Tensor& input, const Tensor& mean, const Tensor& variance,
                           const Tensor& weight, const Tensor& bias, double epsilon) {
  constexpr std::string_view op = "batch_norm";
  if (input.rank() < 2) fail("{}: the input {} is not [batch, channels, ...]", op, input.shape());
  detail::check_epsilon(op, epsilon);
  if (mean.defined() != variance.defined())
    fail("{}: give both a mean and a variance, or neither", op);
  const Shape shape{input.size(1)};
  for (const Tensor* given : {&mean, &variance, &weight, &bias}) {
    if (given->defined() && given->shape() != shape) {
      fail("{}: the input is {}, so the mean, variance, weight and bias must be {}, not {}", op,
           input.shape(), shape, given->shape());
    }
  }
  const DType dtype = detail::float_type(op, {input, mean, variance, weight, bias});
  const Tensor x = to(input, dtype);
  const Tensor gain = weight.defined() ? to(weight, dtype) : detail::DeviceOf(x).ones(shape, dtype);
  const Tensor shift = bias.defined() ? to(bias, dtype) : detail::DeviceOf(x).zeros(shape, dtype);
  if (mean.defined()) {
    const Channels channels(x);
    const Tensor center = to(mean, dtype), spread = to(variance, dtype);
    return {restandardized(x, channels.spread(center),
                           channels.spread(gain * rsqrt(spread + epsilon)), channels.spread(shift)),
            center, spread};
  }
  if (x.numel() == 0) fail("{}: the input {} has no elements to take a mean of", op, x.shape());
  const Standardizing standardizing{x, gain, moments_of(x), epsilon};
  // Only the CPU sums its squares in f32.
  if (dtype == DType::f32 && x.device() == Device::cpu() &&
      !primitives::is_finite(standardizing.moments.variance)) {
    const auto wide = batch_norm(to(x, DType::f64), {}, {}, gain, shift, epsilon);
    return {to(wide.output, dtype), to(wide.mean, dtype), to(wide.variance, dtype)};
  }
  const Tensors results = record("batch_norm",
                                 {standardizing.output(shift), means_of(standardizing.moments),
                                  converted(standardizing.moments.variance, dtype)},
                                 {x, gain, shift}, standardizing);
  return {results[0], results[1], results[2]};
}

}  // namespace spool
