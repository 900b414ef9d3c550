#pragma once

#include "support.hpp"

/// A seeded tangle of the ops that are fused, over leaves that are broadcast, transposed and
/// sliced. Every op is smooth or has its kinks where rounding cannot move them, and keeps its
/// values near 1.
class Tangle {
 public:
  struct Options {
    Shape shape;
    DType dtype = DType::f64;
    bool has_reductions = true;
  };

  Tangle(unsigned seed, const Options& options) : seed_(seed), options_(options) {
    std::mt19937 random(seed);
    Generator generator(seed);
    const DefaultDevice on_cpu(Device::cpu());
    for (int k = 0; k < 4; ++k) {
      Shape shape = options.shape;
      for (Size axis = 0; k > 0 && axis < shape.size(); ++axis)
        shape[axis] = random() % 3 == 0 ? 1 : shape[axis];
      const auto draw = [&](const Shape& sizes) { return randn(sizes, options.dtype, generator); };
      const auto axis = static_cast<Size>(random() % shape.size());
      Shape other = shape;
      switch (random() % 4) {
        case 0:
          std::swap(other[axis], other[-1]);
          leaves.push_back(transpose(draw(other), axis, -1));
          break;
        case 1:
          other[axis] = 2 * other[axis] + 1;
          leaves.push_back(slice(draw(other), axis, 1, other[axis], 2));
          break;
        default: leaves.push_back(draw(shape));
      }
    }
  }

  /// Some results, for any inputs that have the leaves' shapes.
  Tensors operator()(const Tensors& inputs) const {
    std::mt19937 random(seed_);
    Tensors values = inputs;
    const auto any = [&] {
      return values[values.size() - 1 - random() % std::min<std::size_t>(values.size(), 6)];
    };
    for (int step = 0; step < 16; ++step) {
      const Tensor a = any(), b = any();
      const Tensor& leaf = inputs[random() % inputs.size()];
      values.push_back(options_.has_reductions && random() % 3 == 0 ? reduced(random, a, b)
                                                                    : combined(random, a, b, leaf));
    }
    return {values[values.size() - 1] + inputs[0], values[values.size() - 2],
            values[values.size() - 5]};
  }

  /// Those results, their gradients, and with `twice` the gradients of those.
  Tensors derivatives_on(Device device, bool twice) const {
    Tensors inputs;
    for (const Tensor& leaf : leaves) inputs.push_back(track(to(leaf, device)));
    Tensors all = (*this)(inputs), latest = all;
    for (int order = twice ? 2 : 1; order > 0; --order) {
      Tensor loss = sum(sin(latest[0]));
      for (const Tensor& x : latest) loss = loss + sum(sin(x)) / std::sqrt(x.numel());
      latest = grad(loss, inputs, {.create_graph = order > 1, .allow_unused = true});
      all.insert(all.end(), latest.begin(), latest.end());
    }
    for (Tensor& x : all) x = to(detach(x), Device::cpu());
    return all;
  }

  Tensors leaves;

 private:
  static Tensor combined(std::mt19937& random, const Tensor& a, const Tensor& b,
                         const Tensor& leaf) {
    switch (random() % 12) {
      case 0: return 0.5 * (a + b);
      case 1: return tanh(a - leaf);
      case 2: return sigmoid(a) * b;
      case 3: return a / (1 + square(b));
      case 4: return where(leaf > 0.3, a, -b);
      case 5: return sqrt(1 + square(a)) - cos(b);
      case 6: return to((leaf < 1) & !(leaf <= -1), a.dtype()) * a;
      case 7: return log1p(exp(-square(a))) + abs(leaf) / 2;
      case 8: return maximum(leaf, 0.25) * sin(a) / 2;
      case 9: return to(to(a, DType::f64) * 0.7 + 0.1, a.dtype());
      case 10: return transpose(gelu(transpose(a, 0, -1)) - transpose(b, 0, -1), 0, -1) / 2;
      default: return squeeze(unsqueeze(a, 0) * 0.9, 0) + relu(leaf) / 4;
    }
  }

  static Tensor reduced(std::mt19937& random, const Tensor& a, const Tensor& b) {
    const ReduceOptions kept{.keepdim = true};
    Axes axes;
    for (Size axis = 0; axis < a.rank(); ++axis) {
      if (random() % 2 == 0) axes.push_back(axis);
    }
    switch (random() % 6) {
      case 0: return b - mean(a, axes, kept);
      case 1: return tanh(sum(a * b, axes, kept) / std::sqrt(a.numel()));
      case 2: return 0.1 * (a - logsumexp(a, axes, kept));
      case 3: return b / (2 + square(detach(amax(a, axes, kept))));
      case 4: return b * tanh(detach(amin(a, axes, kept)));
      default: return a * rsqrt(1 + var(a, axes, {.correction = 0, .keepdim = true}));
    }
  }

  unsigned seed_;
  Options options_;
};

/// Whether each pair agrees to within `tolerance` of the second's largest element, or of 1.
inline Verdict all_agree(const Tensors& actual, const Tensors& expected, double tolerance) {
  for (std::size_t k = 0; k < expected.size(); ++k) {
    const double scale = std::max(amax(abs(expected[k])).item(), 1.0);
    const Verdict verdict =
        allclose(actual[k], expected[k], {.rtol = 0, .atol = tolerance * scale});
    if (!verdict) return {false, "result " + std::to_string(k) + ": " + verdict.report};
  }
  return {true, ""};
}
