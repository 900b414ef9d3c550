// The workloads of ../models.cpp and ../large_models.cpp on libtorch, each in its fastest form:
// fused Adam, the built-in LSTM and attention, channels-last filters, and `relu` in place. Usage:
// libtorch_workloads THREADS [NAME]. It too reads SPOOL_DEVICE.

#include <map>
#include <random>

#include <torch/torch.h>

#include "../timing.hpp"

namespace {

using namespace torch::nn;
using torch::IntArrayRef;
using torch::Tensor;

// libtorch's C++ has no default device.
torch::Device device = torch::kCPU;
torch::TensorOptions integers() { return torch::dtype(torch::kLong).device(device); }
Tensor arange(int64_t start, int64_t end) { return torch::arange(start, end, integers()); }
Tensor full(IntArrayRef shape, double value) { return torch::full(shape, value, device); }
Tensor ones(IntArrayRef shape) { return full(shape, 1); }
Tensor zeros(IntArrayRef shape) { return full(shape, 0); }
Tensor rand(IntArrayRef shape) { return torch::rand(shape, device); }
Tensor randn(IntArrayRef shape) { return torch::randn(shape, device); }
Tensor randint(int64_t end, IntArrayRef shape) { return torch::randint(end, shape, integers()); }

/// Makes layers, and trains all that it has made.
struct Trainer {
  template <class Layer>
  Layer add(Layer layer) {
    layer->to(device);
    for (const Tensor& parameter : layer->parameters()) parameters.push_back(parameter);
    return layer;
  }
  Linear linear(int in, int out) { return add(Linear(in, out)); }
  LayerNorm norm(int width) { return add(LayerNorm(std::vector<int64_t>{width})); }
  Embedding embedding(int count, int width) { return add(Embedding(count, width)); }
  Conv2d convolution(const Conv2dOptions& options) {
    Conv2d layer(options);
    layer->weight.set_data(layer->weight.data().to(torch::MemoryFormat::ChannelsLast));
    return add(layer);
  }

  Step minimising(const std::function<Tensor()>& loss) const {
    std::vector<Tensor> first, second;
    for (const Tensor& parameter : parameters) {
      for (auto* moments : {&first, &second}) moments->push_back(torch::zeros_like(parameter));
    }
    return [=, weights = parameters, steps = std::vector(parameters.size(), zeros({}))] {
      const auto gradients = torch::autograd::grad({loss()}, weights);
      const torch::NoGradGuard paused;
      steps[0].add_(1);
      at::_fused_adam_(weights, gradients, first, second, {}, steps, 1e-6, 0.9, 0.999, 0, 1e-8,
                       false, false);
    };
  }

  Step classifying(int count, int classes, const std::function<Tensor()>& logits) const {
    return minimising([=, labels = randint(classes, {count})] {
      return torch::cross_entropy_loss(logits().view({count, classes}), labels);
    });
  }

  std::vector<Tensor> parameters;
};

Step chain(Trainer& /*unused*/) {
  return [w = ones({8}).requires_grad_(), b = full({8}, 1e-4).requires_grad_(),
          start = full({8}, 0.3)] {
    Tensor x = start;
    for (int link = 0; link < 1000; ++link) x = (x * w + b).tanh();
    torch::autograd::grad({x.sum()}, {w, b});
  };
}

Step small_mlp(Trainer& t) {
  return t.minimising(
      [a = t.linear(16, 64), b = t.linear(64, 64), c = t.linear(64, 1), x = randn({32, 16}),
       y = randn({32, 1})]() mutable { return torch::mse_loss(c(gelu(b(gelu(a(x))))), y); });
}

Step custom_cell(Trainer& t) {
  return t.minimising([ih = t.linear(32, 256), hh = t.linear(64, 256), norm_ih = t.norm(256),
                       norm_hh = t.norm(256), norm_c = t.norm(64), x = randn({50, 8, 32}),
                       y = randn({8, 64})]() mutable {
    Tensor h = zeros({8, 64}), c = h;
    for (int time = 0; time < 50; ++time) {
      const auto gates = (norm_ih(ih(x[time])) + norm_hh(hh(h))).chunk(4, 1);
      c = gates[1].sigmoid() * c + gates[0].sigmoid() * gates[2].tanh();
      h = gates[3].sigmoid() * norm_c(c).tanh();
    }
    return torch::mse_loss(h, y);
  });
}

struct Tree {
  Linear leaf, node;
  std::mt19937 random{0};

  /// `{h, c}`.
  std::array<Tensor, 2> encode(c10::ArrayRef<Tensor> words) {
    if (words.size() == 1) {
      const auto gates = leaf(words[0]).chunk(3, 1);
      const Tensor c = gates[0].sigmoid() * gates[2].tanh();
      return {gates[1].sigmoid() * c.tanh(), c};
    }
    const std::size_t split = 1 + random() % (words.size() - 1);
    const auto left = encode(words.slice(0, split)), right = encode(words.slice(split));
    const auto gates = node(torch::cat({left[0], right[0]}, 1)).chunk(5, 1);
    const Tensor c = gates[0].sigmoid() * gates[4].tanh() + gates[1].sigmoid() * left[1] +
                     gates[2].sigmoid() * right[1];
    return {gates[3].sigmoid() * c.tanh(), c};
  }
};

Step tree_lstm(Trainer& t) {
  return t.classifying(
      1, 5,
      [embed = t.embedding(2000, 64), tree = Tree{t.linear(64, 192), t.linear(128, 320)},
       out = t.linear(64, 5),
       ids = randint(2000, {20})]() mutable { return out(tree.encode(embed(ids).split(1))[0]); });
}

Step tagger(Trainer& t) {
  return t.classifying(
      25, 10,
      [embed = t.embedding(2000, 128), lstm = t.add(LSTM(LSTMOptions(128, 50).bidirectional(true))),
       hidden = t.linear(100, 32), out = t.linear(32, 10), ids = randint(2000, {25, 1})]() mutable {
        return out(hidden(std::get<0>(lstm(embed(ids)))).tanh());
      });
}

Step mlp(Trainer& t) {
  Sequential net(t.linear(784, 256), GELU(), t.norm(256), t.linear(256, 256), GELU(), t.norm(256),
                 t.linear(256, 10));
  return t.classifying(128, 10, [=, x = randn({128, 784})]() mutable { return net->forward(x); });
}

Step char_lstm(Trainer& t) {
  return t.classifying(
      2048, 96,
      [embed = t.embedding(96, 64), lstm = t.add(LSTM(LSTMOptions(64, 256).num_layers(2))),
       out = t.linear(256, 96),
       ids = randint(96, {64, 32})]() mutable { return out(std::get<0>(lstm(embed(ids)))); });
}

auto block(Trainer& t) {
  return [qkv = t.linear(128, 384), mix = t.linear(128, 128), up = t.linear(128, 512),
          down = t.linear(512, 128), norm1 = t.norm(128),
          norm2 = t.norm(128)](const Tensor& x) mutable {
    const auto parts = qkv(norm1(x)).view({8, 64, 3, 4, 32}).permute({2, 0, 3, 1, 4}).unbind();
    const Tensor heads =
        torch::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, true);
    const Tensor h = x + mix(heads.transpose(1, 2).reshape(x.sizes()));
    return h + down(gelu(up(norm2(h))));
  };
}

Step transformer(Trainer& t) {
  return t.classifying(
      512, 96,
      [embed = t.embedding(96, 128), position = t.embedding(64, 128), lower = block(t),
       upper = block(t), norm = t.norm(128), out = t.linear(128, 96), ids = randint(96, {8, 64}),
       places = arange(0, 64)]() mutable {
        return out(norm(upper(lower(embed(ids) + position(places)))));
      });
}

Step cnn(Trainer& t) {
  const auto convolution = [&](int in, int out) {
    return t.convolution(Conv2dOptions(in, out, 3).padding(1));
  };
  Sequential net(convolution(1, 16), ReLU(), MaxPool2d(2), convolution(16, 32), ReLU(),
                 MaxPool2d(2), Flatten(), t.linear(1568, 10));
  return t.classifying(64, 10,
                       [=, x = randn({64, 1, 28, 28})]() mutable { return net->forward(x); });
}

using Layer = std::function<Tensor(const Tensor&)>;

/// After `past` tokens, whose keys and values it holds with room for one more.
Layer gpt2_block(Trainer& t, int past) {
  return [=, qkv = t.linear(768, 2304), mix = t.linear(768, 768), up = t.linear(768, 3072),
          down = t.linear(3072, 768), norm1 = t.norm(768), norm2 = t.norm(768),
          cache = randn({2, 1, 12, past + 1, 64})](const Tensor& x) mutable {
    const Tensor parts = qkv(norm1(x)).view({x.size(0), -1, 3, 12, 64}).permute({2, 0, 3, 1, 4});
    std::vector<Tensor> inputs = parts.unbind();
    if (past > 0) {
      cache.narrow(3, past, 1).copy_(parts.slice(0, 1));
      inputs = {inputs[0], cache[0], cache[1]};
    }
    const Tensor heads =
        torch::scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], {}, 0, past == 0);
    const Tensor h = x + mix(heads.transpose(1, 2).reshape(x.sizes()));
    return h + down(gelu(up(norm2(h)), "tanh"));
  };
}

Layer gpt2_model(Trainer& t, int past) {
  Embedding embed = t.embedding(50257, 768);
  embed->weight.data().mul_(0.02);
  std::vector<Layer> blocks(6);
  for (Layer& each : blocks) each = gpt2_block(t, past);
  return [=, position = t.embedding(1024, 768), norm = t.norm(768)](const Tensor& ids) mutable {
    Tensor h = embed(ids) + position(arange(past, past + ids.size(1)));
    for (const Layer& each : blocks) h = each(h);
    return torch::linear(norm(h), embed->weight);
  };
}

Step gpt2(Trainer& t) {
  return t.classifying(256, 50257, [model = gpt2_model(t, 0), ids = randint(50257, {2, 128})] {
    return model(ids);
  });
}

Step decode(Trainer& t) {
  return [model = gpt2_model(t, 256), id = randint(50257, {1, 1})] {
    const torch::InferenceMode inference;
    model(id).argmax();
  };
}

Layer normalized_convolution(Trainer& t, int in, int out, int side, int stride, int groups = 1) {
  const auto options =
      Conv2dOptions(in, out, side).stride(stride).padding(side / 2).groups(groups).bias(false);
  return [convolution = t.convolution(options),
          norm = t.add(BatchNorm2d(out))](const Tensor& x) mutable { return norm(convolution(x)); };
}

Layer residual_block(Trainer& t, int in, int out) {
  return
      [first = normalized_convolution(t, in, out, 3, out / in),
       second = normalized_convolution(t, out, out, 3, 1),
       shortcut = in == out ? Layer() : normalized_convolution(t, in, out, 1, 2)](const Tensor& x) {
        return (second(first(x).relu_()) + (shortcut ? shortcut(x) : x)).relu_();
      };
}

Step resnet(Trainer& t) {
  std::vector<Layer> blocks;
  for (int width = 64; width <= 512; width *= 2) {
    blocks.push_back(residual_block(t, std::max(width / 2, 64), width));
    blocks.push_back(residual_block(t, width, width));
  }
  return t.classifying(8, 1000,
                       [=, stem = normalized_convolution(t, 3, 64, 7, 2), out = t.linear(512, 1000),
                        x = randn({8, 3, 224, 224})]() mutable {
                         Tensor h = torch::max_pool2d(stem(x).relu_(), 3, 2, 1);
                         for (const Layer& each : blocks) h = each(h);
                         return out(h.mean({2, 3}));
                       });
}

Layer inverted_block(Trainer& t) {
  return [widen = normalized_convolution(t, 24, 144, 1, 1),
          filter = normalized_convolution(t, 144, 144, 3, 1, 144),
          narrow = normalized_convolution(t, 144, 24, 1, 1)](const Tensor& x) {
    return narrow(filter(widen(x).relu_()).relu_()) + x;
  };
}

Step mobile(Trainer& t) {
  return t.classifying(
      8, 24, [lower = inverted_block(t), upper = inverted_block(t), x = randn({8, 24, 56, 56})] {
        return upper(lower(x)).mean({2, 3});
      });
}

Step long_attention(Trainer& /*unused*/) {
  std::vector<Tensor> inputs(3);
  for (Tensor& input : inputs) input = randn({1, 8, 2048, 64}).requires_grad_();
  return [=] {
    const Tensor y =
        torch::scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], {}, 0, true);
    torch::autograd::grad({y.square().sum()}, inputs);
  };
}

Step scan(Trainer& t) {
  return t.minimising([rate = t.linear(128, 128), write = t.linear(128, 16),
                       read = t.linear(128, 16),
                       decay = t.add(Linear(LinearOptions(16, 128).bias(false))),
                       x = randn({128, 8, 128}), y = randn({128, 8, 128})]() mutable {
    const auto steps = [](const Tensor& all, int axis) { return all.unsqueeze(axis).unbind(); };
    const auto dt = steps(torch::softplus(rate(x)), -1), u = steps(x, -1), b = steps(write(x), -2),
               c = steps(read(x), -2);
    const Tensor a = -decay->weight.exp();
    Tensor h = zeros({8, 128, 16});
    std::vector<Tensor> outputs;
    for (std::size_t time = 0; time < u.size(); ++time) {
      h = (dt[time] * a).exp() * h + dt[time] * u[time] * b[time];
      outputs.push_back((h * c[time]).sum(-1));
    }
    return torch::mse_loss(torch::stack(outputs), y);
  });
}

Step stencil(Trainer& /*unused*/) {
  return [rate = (rand({192, 192}) * 0.2).requires_grad_(), start = rand({192, 192})] {
    Tensor u = start;
    for (int time = 0; time < 50; ++time) {
      const Tensor neighbours = u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1);
      u = u + rate * (neighbours - 4 * u) + 0.1 * u * (1 - u) * (u - 0.3);
    }
    torch::autograd::grad({u.square().sum()}, {rate});
  };
}

Step pinn(Trainer& t) {
  Sequential net(t.linear(2, 64), Tanh(), t.linear(64, 64), Tanh(), t.linear(64, 64), Tanh(),
                 t.add(Linear(LinearOptions(64, 1).bias(false))));
  return t.minimising([=, x = rand({256, 2}).requires_grad_(), source = randn({256})]() mutable {
    const auto gradient = [&](const Tensor& y) {
      return torch::autograd::grad({y.sum()}, {x}, {}, true, true)[0];
    };
    const Tensor slopes = gradient(net->forward(x));
    const auto curvature = [&](int i) { return gradient(slopes.select(1, i)).select(1, i); };
    return torch::mse_loss(curvature(0) + curvature(1), source);
  });
}

}  // namespace

int main(int argc, char** argv) {
  torch::set_num_threads(argc > 1 ? std::stoi(argv[1]) : 1);
  torch::manual_seed(0);
  const char* wanted = std::getenv("SPOOL_DEVICE");
  if (wanted != nullptr && *wanted != '\0') device = torch::Device(wanted);
  // Both sides work in plain f32.
  at::globalContext().setAllowTF32CuDNN(false);
  const std::map<std::string, Step (*)(Trainer&)> workloads{{"chain", chain},
                                                            {"small_mlp", small_mlp},
                                                            {"custom_cell", custom_cell},
                                                            {"tree_lstm", tree_lstm},
                                                            {"tagger", tagger},
                                                            {"mlp", mlp},
                                                            {"char_lstm", char_lstm},
                                                            {"transformer", transformer},
                                                            {"cnn", cnn},
                                                            {"gpt2", gpt2},
                                                            {"decode", decode},
                                                            {"resnet", resnet},
                                                            {"mobile", mobile},
                                                            {"long_attention", long_attention},
                                                            {"scan", scan},
                                                            {"stencil", stencil},
                                                            {"pinn", pinn}};
  for (const auto& [name, make] : workloads) {
    Trainer trainer;
    if (argc > 2 && name != argv[2]) continue;
    const auto whole_step = [step = make(trainer)] {
      step();
      if (device.is_cuda()) torch::cuda::synchronize(device.index());
    };
    std::cout << name << ' ' << std::fixed << fastest_microseconds(whole_step) << '\n';
  }
}
