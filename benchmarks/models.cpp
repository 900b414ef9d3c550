#include "models.hpp"

#include <random>

using namespace spool;

namespace {

Step chain(Size scale) {
  return [=, w = track(ones({8})), b = track(full({8}, 1e-4)), start = full({8}, 0.3)] {
    Tensor x = start;
    for (Size i = 0; i < 1000 * scale; ++i) x = tanh(x * w + b);
    backward(sum(x));
  };
}

Step small_mlp(Size scale) {
  const nn::Sequential net{nn::Linear(16, 64), gelu, nn::Linear(64, 64), gelu, nn::Linear(64, 1)};
  return training(net, [x = randn({32 * scale, 16}), y = randn({32 * scale, 1})](const auto& m) {
    return mse_loss(m(x), y);
  });
}

struct NormalizedLSTM {
  nn::Linear ih{32, 256}, hh{64, 256};
  nn::LayerNorm1D norm_ih{256}, norm_hh{256}, norm_c{64};
  SPOOL_FIELDS(ih, hh, norm_ih, norm_hh, norm_c)

  Tensor operator()(const Tensor& x) const {
    Tensor h = zeros({x.size(1), 64}), c = h;
    for (Size t = 0; t < x.size(0); ++t) {
      const auto [i, f, g, o] = chunk<4>(norm_ih(ih(x[t])) + norm_hh(hh(h)), 1);
      c = sigmoid(f) * c + sigmoid(i) * tanh(g);
      h = sigmoid(o) * tanh(norm_c(c));
    }
    return h;
  }
};

Step custom_cell(Size scale) {
  return training(NormalizedLSTM{}, [x = randn({50 * scale, 8, 32}), y = randn({8, 64})](
                                        const auto& m) { return mse_loss(m(x), y); });
}

struct TreeLSTM {
  nn::Embedding embed{2000, 64};
  nn::Linear leaf{64, 192}, node{128, 320}, out{64, 5};
  SPOOL_FIELDS(embed, leaf, node, out)

  /// Over a new random binary tree on the words [from, to).
  nn::LSTMState encode(const Tensor& words, Size from, Size to, std::mt19937& random) const {
    if (to - from == 1) {
      const auto [i, o, g] = chunk<3>(leaf(slice(words, 0, from, to)), 1);
      const Tensor c = sigmoid(i) * tanh(g);
      return {sigmoid(o) * tanh(c), c};
    }
    const Size middle = from + 1 + static_cast<Size>(random() % (to - from - 1));
    const nn::LSTMState left = encode(words, from, middle, random);
    const nn::LSTMState right = encode(words, middle, to, random);
    const auto [i, f_left, f_right, o, g] = chunk<5>(node(cat({left.h, right.h}, 1)), 1);
    const Tensor c = sigmoid(i) * tanh(g) + sigmoid(f_left) * left.c + sigmoid(f_right) * right.c;
    return {sigmoid(o) * tanh(c), c};
  }
};

Step tree_lstm(Size scale) {
  return training(TreeLSTM{}, [ids = randint(2000, {20 * scale}), y = randint(5, {1}),
                               random = std::mt19937(0)](const TreeLSTM& m) mutable {
    return cross_entropy(m.out(m.encode(m.embed(ids), 0, ids.numel(), random).h), y);
  });
}

struct Tagger {
  nn::Embedding embed{2000, 128};
  nn::LSTM lstm{128, 50, {.bidirectional = true}};
  nn::Linear hidden{100, 32}, out{32, 10};
  SPOOL_FIELDS(embed, lstm, hidden, out)

  Tensor operator()(const Tensor& ids) const { return out(tanh(hidden(lstm(embed(ids)).output))); }
};

Step tagger(Size scale) {
  return classifying(Tagger{}, randint(2000, {25 * scale, 1}), randint(10, {25 * scale, 1}));
}

Step mlp(Size scale) {
  const nn::Sequential net{nn::Linear(784, 256), gelu, nn::LayerNorm1D(256),
                           nn::Linear(256, 256), gelu, nn::LayerNorm1D(256),
                           nn::Linear(256, 10)};
  return classifying(net, randn({128 * scale, 784}), randint(10, {128 * scale}));
}

struct CharLSTM {
  nn::Embedding embed{96, 64};
  nn::LSTM lstm{64, 256, {.num_layers = 2}};
  nn::Linear out{256, 96};
  SPOOL_FIELDS(embed, lstm, out)

  Tensor operator()(const Tensor& ids) const { return out(lstm(embed(ids)).output); }
};

Step char_lstm(Size scale) {
  return classifying(CharLSTM{}, randint(96, {64 * scale, 32}), randint(96, {64 * scale, 32}));
}

struct Block {
  nn::Linear qkv{128, 384}, mix{128, 128}, up{128, 512}, down{512, 128};
  nn::LayerNorm1D norm1{128}, norm2{128};
  SPOOL_FIELDS(qkv, mix, up, down, norm1, norm2)

  Tensor operator()(const Tensor& x) const {
    const Tensor parts = permute(reshape(qkv(norm1(x)), {-1, 64, 3, 4, 32}), {2, 0, 3, 1, 4});
    const Tensor heads =
        scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    const Tensor h = x + mix(reshape(transpose(heads, 1, 2), x.shape()));
    return h + down(gelu(up(norm2(h))));
  }
};

struct Transformer {
  nn::Embedding embed{96, 128}, position{64, 128};
  nn::Sequential body{Block{}, Block{}, nn::LayerNorm1D(128), nn::Linear(128, 96)};
  SPOOL_FIELDS(embed, position, body)

  Tensor operator()(const Tensor& ids) const { return body(embed(ids) + position(arange(64))); }
};

Step transformer(Size scale) {
  return classifying(Transformer{}, randint(96, {8 * scale, 64}), randint(96, {8 * scale, 64}));
}

Step cnn(Size scale) {
  const nn::Sequential net{nn::Conv2d(1, 16, 3, {.padding = 1}),
                           relu,
                           nn::MaxPool2d(2),
                           nn::Conv2d(16, 32, 3, {.padding = 1}),
                           relu,
                           nn::MaxPool2d(2),
                           nn::Flatten(),
                           nn::Linear(1568, 10)};
  return classifying(net, randn({64 * scale, 1, 28, 28}), randint(10, {64 * scale}));
}

}  // namespace

const std::array<Workload, 9> workloads{{{"chain", chain},
                                         {"small_mlp", small_mlp},
                                         {"custom_cell", custom_cell},
                                         {"tree_lstm", tree_lstm},
                                         {"tagger", tagger},
                                         {"mlp", mlp},
                                         {"char_lstm", char_lstm},
                                         {"transformer", transformer},
                                         {"cnn", cnn}}};
