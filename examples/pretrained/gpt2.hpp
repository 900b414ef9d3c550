#pragma once

#include "folder.hpp"
#include "heads.hpp"
#include "lora.hpp"

// Radford et al., "Language Models are Unsupervised Multitask Learners", 2019. The fields have the
// names of the published weights.
namespace pretrained {

struct Gpt2 {
  struct Attention {
    Projection c_attn, c_proj;
    Size heads;
    SPOOL_FIELDS(c_attn, c_proj)

    Tensor operator()(const Tensor& x, nn::KVCache& cache) const {
      const auto [q, k, v] = chunk<3>(split_heads(c_attn(x), 3 * heads), -3);
      return c_proj(attend_to_past(q, k, v, cache));
    }
  };

  struct FeedForward {
    nn::Linear c_fc, c_proj;
    SPOOL_FIELDS(c_fc, c_proj)

    Tensor operator()(const Tensor& x) const { return c_proj(gelu_tanh(c_fc(x))); }
  };

  struct Block {
    nn::LayerNorm1D ln_1, ln_2;
    Attention attn;
    FeedForward mlp;
    SPOOL_FIELDS(ln_1, ln_2, attn, mlp)

    Tensor operator()(Tensor x, nn::KVCache& cache) const {
      x += attn(ln_1(x), cache);
      return x + mlp(ln_2(x));
    }
  };

  Size width, context;
  nn::Embedding wte, wpe;
  std::vector<Block> h;
  nn::LayerNorm1D ln_f;
  nn::Linear lm_head;
  SPOOL_FIELDS(wte, wpe, h, ln_f, lm_head)

  /// From `[..., time]` tokens, which follow those in the caches, to the logits of the next ones.
  Tensor operator()(const Tensor& tokens, Caches& caches) const {
    caches.resize(h.size());
    Tensor x = wte(tokens) + wpe(caches.at(0).length() + arange(tokens.size(-1)));
    for (std::size_t i = 0; i < h.size(); ++i) x = h[i](x, caches[i]);
    return lm_head(ln_f(x));
  }

  void adapt(Size rank) {
    for (Block& block : h) {
      block.attn.c_attn.adapt(rank);
      block.attn.c_proj.adapt(rank);
    }
  }

  explicit Gpt2(const Config& config)
      : width(config.get<Size>("n_embd")),
        context(config.get<Size>("n_positions")),
        wte(config.get<Size>("vocab_size"), width),
        wpe(context, width),
        ln_f(width, {.epsilon = config.get<double>("layer_norm_epsilon", 1e-5)}),
        lm_head(width, config.get<Size>("vocab_size"), {.bias = false}) {
    nn::tie(wte.weight, lm_head.weight);
    config.require("is_causal", true);
    config.require("activation_function", "gelu_new");
    config.require("scale_attn_weights", true);
    config.require("scale_attn_by_inverse_layer_idx", false);
    config.require("tie_word_embeddings", true);
    const Size inner = config.get<Size>("n_inner", 4 * width);
    while (std::ssize(h) < config.get<Size>("n_layer")) {
      h.push_back({nn::clone(ln_f),
                   nn::clone(ln_f),
                   {{width, 3 * width}, {width, width}, config.get<Size>("n_head")},
                   {{width, inner}, {inner, width}}});
    }
  }

  /// The files may also hold causal masks. The linear layers of their blocks are `[in, out]`.
  static nn::LoadOptions naming() {
    return {.rename = [](const std::string& name) -> std::optional<std::string> {
              if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) return {};
              return name.starts_with("transformer.") ? name.substr(name.find('.') + 1) : name;
            },
            .transform =
                [](const std::string& path, const Tensor& value) {
                  return path.starts_with("h.") && value.rank() == 2 ? transpose(value) : value;
                }};
  }
};

}  // namespace pretrained
