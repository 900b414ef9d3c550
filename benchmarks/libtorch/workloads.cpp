// The workloads of ../models.cpp on libtorch, each in its fastest form: fused Adam, the built-in
// LSTM and attention, and channels-last filters. Usage: libtorch_workloads THREADS [NAME].

#include <map>
#include <random>

#include <torch/torch.h>

#include "../timing.hpp"

namespace {

using namespace torch::nn;
using torch::randint;
using torch::randn;
using torch::Tensor;

/// Makes layers, and trains all that it has made.
struct Trainer {
  template <class Layer>
  Layer add(Layer layer) {
    for (const Tensor& parameter : layer->parameters()) parameters.push_back(parameter);
    return layer;
  }
  Linear linear(int in, int out) { return add(Linear(in, out)); }
  LayerNorm norm(int width) { return add(LayerNorm(std::vector<int64_t>{width})); }
  Embedding embedding(int count, int width) { return add(Embedding(count, width)); }

  Step minimising(const std::function<Tensor()>& loss) const {
    std::vector<Tensor> first, second;
    for (const Tensor& parameter : parameters) {
      for (auto* moments : {&first, &second}) moments->push_back(torch::zeros_like(parameter));
    }
    return [=, weights = parameters, steps = std::vector(parameters.size(), torch::zeros({}))] {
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
  return [w = torch::ones({8}).requires_grad_(), b = torch::full({8}, 1e-4).requires_grad_(),
          start = torch::full({8}, 0.3)] {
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
    Tensor h = torch::zeros({8, 64}), c = h;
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
       places = torch::arange(64)]() mutable {
        return out(norm(upper(lower(embed(ids) + position(places)))));
      });
}

Step cnn(Trainer& t) {
  const auto convolution = [&](int in, int out) {
    Conv2d layer(Conv2dOptions(in, out, 3).padding(1));
    layer->weight.set_data(layer->weight.data().to(torch::MemoryFormat::ChannelsLast));
    return t.add(layer);
  };
  Sequential net(convolution(1, 16), ReLU(), MaxPool2d(2), convolution(16, 32), ReLU(),
                 MaxPool2d(2), Flatten(), t.linear(1568, 10));
  return t.classifying(64, 10,
                       [=, x = randn({64, 1, 28, 28})]() mutable { return net->forward(x); });
}

}  // namespace

int main(int argc, char** argv) {
  torch::set_num_threads(argc > 1 ? std::stoi(argv[1]) : 1);
  torch::manual_seed(0);
  const std::map<std::string, Step (*)(Trainer&)> workloads{
      {"chain", chain},         {"small_mlp", small_mlp},     {"custom_cell", custom_cell},
      {"tree_lstm", tree_lstm}, {"tagger", tagger},           {"mlp", mlp},
      {"char_lstm", char_lstm}, {"transformer", transformer}, {"cnn", cnn}};
  for (const auto& [name, make] : workloads) {
    Trainer trainer;
    if (argc < 3 || name == argv[2])
      std::cout << name << ' ' << fastest_microseconds(make(trainer)) << '\n';
  }
}
