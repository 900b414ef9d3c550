// Layers as their authors would write them. composed.py has the same ones for the peers.

#include "models.hpp"

using namespace spool;

namespace {

constexpr ReduceOptions kept{.keepdim = true};

/// `loss` takes the `inputs`, which get gradients, and then the `data`.
template <std::size_t Count>
Step differentiating(const auto& loss, const std::array<Tensor, Count>& inputs,
                     const auto&... data) {
  default_device().synchronize();
  return [=] {
    const Tensor value = std::apply([&](const auto&... x) { return loss(x..., data...); }, inputs);
    grad(value, inputs);
    static_cast<void>(value.item());
  };
}

auto inputs(const std::same_as<Shape> auto&... shapes) {
  return std::array{track(randn(shapes))...};
}

using In = const Tensor&;

Step activation(Size scale) {
  const auto loss = [](In x, In bias, In target) {
    const Tensor z = x + bias;
    const Tensor y = 0.5 * z * (1 + tanh(0.7978845608 * (z + 0.044715 * z * z * z)));
    return mean(square(y - target));
  };
  const Shape all{1024 * scale, 4096};
  return differentiating(loss, inputs(all, Shape{4096}), randn(all));
}

Step own_norm(Size scale) {
  const auto loss = [](In x, In gain, In shift, In target) {
    const Tensor centred = x - mean(x, -1, kept);
    const Tensor z = centred / sqrt(mean(square(centred), -1, kept) + 1e-5) * (1 + gain) + shift;
    return mean(square(z * sigmoid(z) - target));
  };
  const Shape all{4096 * scale, 1024};
  return differentiating(loss, inputs(all, Shape{1024}, Shape{1024}), randn(all));
}

Step focal(Size scale) {
  const auto loss = [](In logits, In labels) {
    const Tensor p = sigmoid(logits);
    const Tensor entropy = clamp_min(logits, 0) - logits * labels + log1p(exp(-abs(logits)));
    const Tensor missed = 1 - (p * labels + (1 - p) * (1 - labels));
    return mean((0.25 * labels + 0.75 * (1 - labels)) * square(missed) * entropy);
  };
  const Shape all{50'000 * scale, 80};
  return differentiating(loss, inputs(all), to(randn(all) > 2, DType::f32));
}

Step pairwise(Size scale) {
  const auto loss = [](In a, In b) {
    return mean(1 / (1 + sum(square(unsqueeze(a, 1) - unsqueeze(b, 0)), -1)));
  };
  return differentiating(loss, inputs(Shape{1024 * scale, 16}, Shape{1024, 16}));
}

Step sinkhorn(Size scale) {
  const auto loss = [](In cost) {
    Tensor f = slice(cost, 1, 0, 1) * 0, g = slice(cost, 0, 0, 1) * 0;
    for (int turn = 0; turn < 10; ++turn) {
      f = -0.1 * logsumexp((g - cost) / 0.1, 1, kept);
      g = -0.1 * logsumexp((f - cost) / 0.1, 0, kept);
    }
    return sum(exp((f + g - cost) / 0.1) * cost);
  };
  return differentiating(loss, std::array{track(abs(randn({512 * scale, 512})))});
}

Step own_attention(Size scale) {
  const auto loss = [](In q, In k, In v, In slopes, In distances) {
    const Tensor scores = 30 * tanh(matmul(q, transpose(k)) / 240) - slopes * distances;
    const Tensor weights = exp(scores - amax(scores, -1, kept));
    return mean(square(matmul(weights / sum(weights, -1, kept), v)));
  };
  const Shape heads{8 * scale, 512, 64};
  return differentiating(loss, inputs(heads, heads, heads, Shape{8 * scale, 1, 1}),
                         abs(randn({512, 512})));
}

/// A transformer's feed-forward block: an RMS norm and a gated unit, between products.
Step swiglu(Size scale) {
  const auto loss = [](In x, In gain, In gate, In up, In down) {
    const Tensor h = x * rsqrt(mean(square(x), -1, kept) + 1e-6) * gain;
    const Tensor g = matmul(h, gate) / 8;
    return mean(square(x + matmul(g * sigmoid(g) * matmul(h, up), down) / 128));
  };
  return differentiating(loss, inputs(Shape{8192 * scale, 64}, Shape{64}, Shape{64, 256},
                                      Shape{64, 256}, Shape{256, 64}));
}

Step dynamic_tanh(Size scale) {
  const auto loss = [](In x, In alpha, In gain, In shift) {
    return mean(square(gain * tanh(alpha * x) + shift));
  };
  return differentiating(loss,
                         inputs(Shape{32 * scale, 197, 768}, Shape{1}, Shape{768}, Shape{768}));
}

/// ConvNeXt V2's, which reduces over the middle axes.
Step response_norm(Size scale) {
  const auto loss = [](In x, In gain, In shift) {
    const Tensor energy = sqrt(sum(square(x), {1, 2}, kept));
    return mean(square(gain * (x * (energy / (mean(energy, -1, kept) + 1e-6))) + shift + x));
  };
  return differentiating(loss, inputs(Shape{16 * scale, 28, 28, 384}, Shape{384}, Shape{384}));
}

Step own_batch_norm(Size scale) {
  const auto loss = [](In x, In gain, In shift) {
    const Tensor centred = x - mean(x, {0, 2, 3}, kept);
    const Tensor z = centred * rsqrt(mean(square(centred), {0, 2, 3}, kept) + 1e-5) * gain + shift;
    return mean(square(where(z > 0, z, 0.1 * z)));
  };
  return differentiating(loss,
                         inputs(Shape{64 * scale, 64, 30, 30}, Shape{64, 1, 1}, Shape{64, 1, 1}));
}

/// A periodic activation, from neural vocoders.
Step snake(Size scale) {
  const auto loss = [](In x, In log_rate) {
    const Tensor rate = exp(log_rate);
    return mean(square(x + square(sin(rate * x)) / rate));
  };
  return differentiating(loss, inputs(Shape{8 * scale, 96, 5000}, Shape{96, 1}));
}

Step rotary(Size scale) {
  const auto loss = [](In x, In angles, In target) {
    const auto [a, b] = chunk<2>(x, -1);
    const Tensor c = cos(angles), s = sin(angles);
    return mean(cat({a * c - b * s, a * s + b * c}, -1) * target);
  };
  const Shape all{4 * scale, 16, 1000, 64};
  return differentiating(loss, inputs(all), randn({1000, 32}), randn(all));
}

/// The likelihood of points under a mixture of normal distributions.
Step mixture(Size scale) {
  const auto loss = [](In centres, In log_widths, In logits, In points) {
    const Tensor z = (unsqueeze(points, 1) - centres) * exp(-log_widths);
    return -mean(logsumexp(logits - sum(0.5 * square(z) + log_widths, -1), -1));
  };
  return differentiating(loss, inputs(Shape{24, 10}, Shape{24, 10}, Shape{24}),
                         randn({20'000 * scale, 10}));
}

/// Rows of three.
Step shading(Size scale) {
  const auto loss = [](In normals, In albedo, In light, In target) {
    const Tensor unit = normals / sqrt(sum(square(normals), -1, kept) + 1e-8);
    return mean(abs(sigmoid(albedo) * clamp_min(sum(unit * light, -1, kept), 0) - target));
  };
  const Shape all{1'000'000 * scale, 3};
  return differentiating(loss, inputs(all, all, Shape{3}), rand(all));
}

/// A sigmoid loss on all pairs of two batches of embeddings.
Step pair_loss(Size scale) {
  const auto loss = [](In images, In texts, In temperature, In bias, In signs) {
    const Tensor logits = matmul(images, transpose(texts)) * exp(temperature - 2) + bias;
    return mean(-logsigmoid(signs * logits));
  };
  const Size count = 2000 * scale;
  return differentiating(loss, inputs(Shape{count, 32}, Shape{count, 32}, Shape{1}, Shape{1}),
                         sign(randn({count, count})));
}

/// The gates of an xLSTM cell, which have many leaves.
Step exponential_gates(Size scale) {
  const auto loss = [](In i, In f, In z, In o, In cell, In normalizer, In level) {
    const Tensor next = maximum(f + level, i);
    const Tensor admit = exp(i - next), keep = exp(f + level - next);
    return mean(
        square(sigmoid(o) * (keep * cell + admit * tanh(z)) / (keep * abs(normalizer) + admit)));
  };
  const Shape all{600 * scale, 1024};
  return differentiating(loss, inputs(all, all, all, all, all, all, all));
}

/// An activation that is learned as a sum of bumps.
Step radial_basis(Size scale) {
  const auto loss = [](In x, In heights, In centres) {
    return mean(square(sum(exp(-square(2 * (unsqueeze(x, -1) - centres))) * heights, -1)));
  };
  return differentiating(loss, inputs(Shape{2048 * scale, 256}, Shape{256, 8}), linspace(-2, 2, 8));
}

/// A softened Lennard-Jones energy, whose gradient is the forces.
Step particles(Size scale) {
  const auto loss = [](In x) {
    const Tensor near = 1 / (sum(square(unsqueeze(x, 1) - x), -1) + 0.5),
                 sixth = near * near * near;
    return sum(sixth * (sixth - 1));
  };
  return differentiating(loss, inputs(Shape{1500 * scale, 3}));
}

/// Distillation over a whole vocabulary, with capped logits.
Step distillation(Size scale) {
  const auto loss = [](In student, In teacher) {
    const Tensor capped = 30 * tanh(student / 30);
    const Tensor ours = capped - logsumexp(capped, -1, kept),
                 theirs = teacher - logsumexp(teacher, -1, kept);
    return mean(sum(exp(theirs) * (theirs - ours), -1));
  };
  const Shape all{100 * scale, 50'257};
  return differentiating(loss, inputs(all), randn(all));
}

}  // namespace

const std::array<Workload, 19> composed_workloads{{{"activation", activation},
                                                   {"own_norm", own_norm},
                                                   {"focal", focal},
                                                   {"pairwise", pairwise},
                                                   {"sinkhorn", sinkhorn},
                                                   {"own_attention", own_attention},
                                                   {"swiglu", swiglu},
                                                   {"dynamic_tanh", dynamic_tanh},
                                                   {"response_norm", response_norm},
                                                   {"own_batch_norm", own_batch_norm},
                                                   {"snake", snake},
                                                   {"rotary", rotary},
                                                   {"mixture", mixture},
                                                   {"shading", shading},
                                                   {"pair_loss", pair_loss},
                                                   {"exponential_gates", exponential_gates},
                                                   {"radial_basis", radial_basis},
                                                   {"particles", particles},
                                                   {"distillation", distillation}}};
