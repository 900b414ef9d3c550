#include "models.hpp"

using namespace spool;

namespace {

struct Gpt2Block {
  DType dtype;
  nn::Linear qkv{768, 2304, {.dtype = dtype}}, mix{768, 768, {.dtype = dtype}};
  nn::Linear up{768, 3072, {.dtype = dtype}}, down{3072, 768, {.dtype = dtype}};
  nn::LayerNorm1D norm1{768, {.dtype = dtype}}, norm2{768, {.dtype = dtype}};
  SPOOL_FIELDS(qkv, mix, up, down, norm1, norm2)

  Tensor operator()(const Tensor& x, nn::KVCache* cache) const {
    const Tensor parts =
        permute(reshape(qkv(norm1(x)), {x.size(0), -1, 3, 12, 64}), {2, 0, 3, 1, 4});
    if (cache != nullptr) cache->append(parts[1], parts[2]);
    const Tensor heads =
        cache != nullptr
            ? scaled_dot_product_attention(parts[0], cache->keys(), cache->values())
            : scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    const Tensor h = x + mix(reshape(transpose(heads, 1, 2), x.shape()));
    return h + down(gelu_tanh(up(norm2(h))));
  }
};

/// With the sizes of distilgpt2.
struct Gpt2 {
  explicit Gpt2(DType dtype)
      : embed(50257, 768, {.dtype = dtype, .weight_init = nn::init::normal(0, 0.02)}),
        position(1024, 768, {.dtype = dtype}),
        norm(768, {.dtype = dtype}) {
    while (blocks.size() < 6) blocks.push_back({dtype});
  }

  /// With caches, `ids` is the one token that follows theirs.
  Tensor operator()(const Tensor& ids, std::span<nn::KVCache> caches = {}) const {
    const Size past = caches.empty() ? 0 : caches[0].length();
    Tensor h = embed(ids) + position(arange(past, past + ids.size(1)));
    for (std::size_t i = 0; i < blocks.size(); ++i)
      h = blocks[i](h, caches.empty() ? nullptr : &caches[i]);
    return linear(norm(h), embed.weight);
  }

  nn::Embedding embed, position;
  std::vector<Gpt2Block> blocks;
  nn::LayerNorm1D norm;
  SPOOL_FIELDS(embed, position, blocks, norm)
};

Step gpt2(Size scale) {
  return classifying(Gpt2(DType::f32), randint(50257, {2 * scale, 128}),
                     randint(50257, {2 * scale, 128}));
}

template <DType Weights>
Step decode(Size scale) {
  std::vector<nn::KVCache> caches(6);
  for (nn::KVCache& cache : caches)
    cache.append(randn({scale, 12, 256, 64}), randn({scale, 12, 256, 64}));
  return [model = Gpt2(Weights), caches = std::move(caches),
          id = randint(50257, {scale, 1})]() mutable {
    const NoGrad no_grad;
    argmax(model(id, caches));
    for (nn::KVCache& cache : caches) cache.truncate(256);
  };
}

nn::Sequential normalized_convolution(Size in, Size out, Size side, Size stride, Size groups = 1) {
  return {nn::Conv2d(in, out, side,
                     {.stride = stride, .padding = side / 2, .groups = groups, .bias = false}),
          nn::BatchNorm2d(out)};
}

struct ResidualBlock {
  ResidualBlock(Size in, Size out)
      : first(normalized_convolution(in, out, 3, out / in)),
        second(normalized_convolution(out, out, 3, 1)),
        shortcut(in == out ? nn::Sequential() : normalized_convolution(in, out, 1, 2)) {}

  Tensor operator()(const Tensor& x) const { return relu(second(relu(first(x))) + shortcut(x)); }

  nn::Sequential first, second, shortcut;
  SPOOL_FIELDS(first, second, shortcut)
};

Tensor mean_over_image(const Tensor& x) { return mean(x, {2, 3}); }

Step resnet(Size scale) {
  nn::Sequential net{normalized_convolution(3, 64, 7, 2), relu,
                     nn::MaxPool2d(3, {.stride = 2, .padding = 1})};
  for (Size width = 64; width <= 512; width *= 2) {
    net.layers.emplace_back(ResidualBlock(std::max<Size>(width / 2, 64), width));
    net.layers.emplace_back(ResidualBlock(width, width));
  }
  return classifying(nn::Sequential{net, mean_over_image, nn::Linear(512, 1000)},
                     randn({8 * scale, 3, 224, 224}), randint(1000, {8 * scale}));
}

struct InvertedBlock {
  nn::Sequential body{normalized_convolution(24, 144, 1, 1), relu,
                      normalized_convolution(144, 144, 3, 1, 144), relu,
                      normalized_convolution(144, 24, 1, 1)};
  SPOOL_FIELDS(body)

  Tensor operator()(const Tensor& x) const { return body(x) + x; }
};

Step mobile(Size scale) {
  return classifying(nn::Sequential{InvertedBlock{}, InvertedBlock{}, mean_over_image},
                     randn({8 * scale, 24, 56, 56}), randint(24, {8 * scale}));
}

Step long_attention(Size scale) {
  const Shape shape{1, 8, 2048 * scale, 64};
  return [q = track(randn(shape)), k = track(randn(shape)), v = track(randn(shape))] {
    backward(sum(square(scaled_dot_product_attention(q, k, v, {.is_causal = true}))));
  };
}

/// A selective state-space layer.
struct StateSpace {
  nn::Linear rate{128, 128}, write{128, 16}, read{128, 16}, decay{16, 128, {.bias = false}};
  SPOOL_FIELDS(rate, write, read, decay)

  Tensor operator()(const Tensor& x) const {
    const auto steps = [](const Tensor& all, Size axis) { return unbind(unsqueeze(all, axis)); };
    const auto dt = steps(softplus(rate(x)), -1), u = steps(x, -1), b = steps(write(x), -2),
               c = steps(read(x), -2);
    const Tensor a = -exp(decay.weight);
    Tensor h = zeros({8, 128, 16});
    std::vector<Tensor> outputs;
    for (std::size_t t = 0; t < u.size(); ++t) {
      h = exp(dt[t] * a) * h + dt[t] * u[t] * b[t];
      outputs.push_back(sum(h * c[t], -1));
    }
    return stack(outputs);
  }
};

Step scan(Size scale) {
  const Shape shape{128 * scale, 8, 128};
  return training(StateSpace{}, [x = randn(shape), y = randn(shape)](const StateSpace& m) {
    return mse_loss(m(x), y);
  });
}

/// Reaction and diffusion, differentiated in the field of rates.
Step stencil(Size scale) {
  return [=, rate = track(0.2 * rand({192, 192})), start = rand({192, 192})] {
    Tensor u = start;
    for (Size t = 0; t < 50 * scale; ++t) {
      const Tensor neighbours = roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1);
      u = u + rate * (neighbours - 4 * u) + 0.1 * u * (1 - u) * (u - 0.3);
    }
    backward(sum(square(u)));
  };
}

/// Poisson's equation, whose loss holds the network's Laplacian.
Step pinn(Size scale) {
  const nn::Sequential net{nn::Linear(2, 64),
                           tanh,
                           nn::Linear(64, 64),
                           tanh,
                           nn::Linear(64, 64),
                           tanh,
                           nn::Linear(64, 1, {.bias = false})};
  return [=, x = track(rand({256 * scale, 2})), source = randn({256 * scale}),
          adam = optim::Adam({.lr = 1e-6})]() mutable {
    const auto gradient = [&](const Tensor& y) { return grad(sum(y), x, {.create_graph = true}); };
    const Tensor slopes = gradient(net(x));
    const auto curvature = [&](Size i) { return select(gradient(select(slopes, 1, i)), 1, i); };
    adam.step(net, backward(mse_loss(curvature(0) + curvature(1), source), net));
  };
}

Step wide_layers(Size scale) {
  nn::Sequential net;
  while (net.layers.size() < 4)
    net.layers.emplace_back(nn::Sequential{nn::Linear(1024, 1024), gelu});
  return training(net,
                  [x = randn({512 * scale, 1024})](const auto& m) { return mean(square(m(x))); });
}

template <auto Make>
Step in_bf16(Size scale) {
  return [step = Make(scale)] {
    default_device().allow_bf16();
    step();
    default_device().allow_bf16(false);
  };
}

}  // namespace

const std::array<Workload, 12> large_workloads{{{"gpt2", gpt2},
                                                {"decode", decode<DType::f32>},
                                                {"decode_bf16", decode<DType::bf16>},
                                                {"resnet", resnet},
                                                {"mobile", mobile},
                                                {"long_attention", long_attention},
                                                {"scan", scan},
                                                {"stencil", stencil},
                                                {"pinn", pinn},
                                                {"bf16", in_bf16<wide_layers>},
                                                {"gpt2_bf16", in_bf16<gpt2>},
                                                {"resnet_bf16", in_bf16<resnet>}}};
