#pragma once

#include "folder.hpp"
#include "heads.hpp"
#include "lora.hpp"

// Touvron et al., "Llama 2: Open Foundation and Fine-Tuned Chat Models", 2023. The fields have the
// names that transformers gives them.
namespace pretrained {

struct Llama {
  /// Several heads of queries share each head of keys and values.
  struct Attention {
    Projection q_proj, k_proj, v_proj, o_proj;
    Size heads, shared_heads;
    double rotary_base;
    SPOOL_FIELDS(q_proj, k_proj, v_proj, o_proj)

    Tensor operator()(const Tensor& x, nn::KVCache& cache) const {
      const RotaryOptions place{.offset = cache.length(), .base = rotary_base};
      const Tensor q = rotary_embedding(split_heads(q_proj(x), heads), place);
      const Tensor k = rotary_embedding(split_heads(k_proj(x), shared_heads), place);
      return o_proj(attend_to_past(q, k, split_heads(v_proj(x), shared_heads), cache));
    }
  };

  struct FeedForward {
    Projection gate_proj, up_proj, down_proj;
    SPOOL_FIELDS(gate_proj, up_proj, down_proj)

    Tensor operator()(const Tensor& x) const { return down_proj(silu(gate_proj(x)) * up_proj(x)); }
  };

  struct Block {
    nn::RMSNorm input_layernorm, post_attention_layernorm;
    Attention self_attn;
    FeedForward mlp;
    SPOOL_FIELDS(input_layernorm, post_attention_layernorm, self_attn, mlp)

    Tensor operator()(Tensor x, nn::KVCache& cache) const {
      x += self_attn(input_layernorm(x), cache);
      return x + mlp(post_attention_layernorm(x));
    }
  };

  Size width, context;
  nn::Embedding embed_tokens;
  std::vector<Block> layers;
  nn::RMSNorm norm;
  nn::Linear lm_head;
  SPOOL_FIELDS(embed_tokens, layers, norm, lm_head)

  /// From `[..., time]` tokens, which follow those in the caches, to the logits of the next ones.
  Tensor operator()(const Tensor& tokens, Caches& caches) const {
    caches.resize(layers.size());
    Tensor x = embed_tokens(tokens);
    for (std::size_t i = 0; i < layers.size(); ++i) x = layers[i](x, caches[i]);
    return lm_head(norm(x));
  }

  void adapt(Size rank) {
    for (Block& block : layers) {
      Attention& a = block.self_attn;
      for (Projection* layer : {&a.q_proj, &a.k_proj, &a.v_proj, &a.o_proj}) layer->adapt(rank);
    }
  }

  explicit Llama(const Config& config)
      : width(config.get<Size>("hidden_size")),
        context(config.get<Size>("max_position_embeddings")),
        embed_tokens(config.get<Size>("vocab_size"), width),
        norm(width, {.epsilon = config.get<double>("rms_norm_eps", 1e-6)}),
        lm_head(width, config.get<Size>("vocab_size"), {.bias = false}) {
    config.require("hidden_act", "silu");
    config.require("rope_scaling", nullptr);
    config.require("rope_parameters/rope_type", "default");
    config.require("rope_parameters/type", "default");
    config.require("is_causal", true);
    config.require("attention_bias", false);
    config.require("mlp_bias", false);
    const Size heads = config.get<Size>("num_attention_heads");
    if (heads < 1) config.fail("num_attention_heads must be positive");
    const Size shared = config.get<Size>("num_key_value_heads", heads);
    const Size head = config.get<Size>("head_dim", width / heads);
    const Size inner = config.get<Size>("intermediate_size");
    const double base =
        config.get<double>("rope_parameters/rope_theta", config.get<double>("rope_theta", 1e4));
    const auto plain = [](Size in, Size out) { return Projection(in, out, false); };
    while (std::ssize(layers) < config.get<Size>("num_hidden_layers")) {
      layers.push_back(
          {nn::clone(norm),
           nn::clone(norm),
           {plain(width, heads * head), plain(width, shared * head), plain(width, shared * head),
            plain(heads * head, width), heads, shared, base},
           {plain(width, inner), plain(width, inner), plain(inner, width)}});
    }
    if (config.get<bool>("tie_word_embeddings", false))
      nn::tie(embed_tokens.weight, lm_head.weight);
  }

  /// Older files also hold the rotary frequencies.
  static nn::LoadOptions naming() {
    return {.rename = [](const std::string& name) -> std::optional<std::string> {
      if (name.ends_with(".inv_freq")) return {};
      return name.starts_with("model.") ? name.substr(name.find('.') + 1) : name;
    }};
  }
};

}  // namespace pretrained
