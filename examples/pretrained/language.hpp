#pragma once

#include <spool/train/progress.hpp>

#include "gpt2.hpp"
#include "llama.hpp"

/// What can be done with either language model.
namespace pretrained {

/// Calls `body` on the model in `folder`, whichever it is.
void with_language_model(const std::filesystem::path& folder, DType dtype, const auto& body) {
  const Config config(folder);
  const auto type = config.get<std::string>("model_type");
  if (type == "gpt2") return body(load<Gpt2>(folder, dtype));
  if (type == "llama") return body(load<Llama>(folder, dtype));
  config.fail("the model_type " + type + " is neither gpt2 nor llama");
}

/// As in transformers, a `generation_config.json` takes the place of `config.json` for these.
inline std::vector<Size> end_tokens(const std::filesystem::path& folder) {
  const char* own = "generation_config.json";
  const Config config =
      std::filesystem::exists(folder / own) ? Config(folder, own) : Config(folder);
  const auto ends = config.get<nlohmann::json>("eos_token_id", nlohmann::json::array());
  return ends.is_array() ? ends.get<std::vector<Size>>() : std::vector{ends.get<Size>()};
}

/// Up to `count` tokens after `[time]` tokens, each the likeliest in its turn. Any of `ends` stops
/// it.
std::vector<Size> generate(const auto& model, Tensor tokens, Size count,
                           const std::vector<Size>& ends = {}) {
  const NoGrad no_grad;
  Caches caches;
  std::vector<Size> generated;
  while (std::ssize(generated) < count) {
    tokens = reshape(argmax(model(tokens, caches)[-1]), {1});
    const Size next = tokens.to_vector<Size>()[0];
    if (std::ranges::count(ends, next) > 0) break;
    generated.push_back(next);
  }
  return generated;
}

/// How badly the model predicts each of `[..., time]` tokens from those before it.
Tensor next_token_loss(const auto& model, const Tensor& tokens) {
  Caches caches;
  return cross_entropy(model(slice(tokens, -1, 0, -1), caches), slice(tokens, -1, 1));
}

struct Tuning {
  Size steps, batch, length;
  double lr;
};

/// Trains what is not frozen, on random stretches of a text of at least two tokens.
void fine_tune(const auto& model, const Tensor& text, const Tuning& tuning) {
  const Size window = std::min(tuning.length + 1, text.numel());
  optim::AdamW optimizer;
  optim::Schedule schedule =
      optim::warmup(tuning.steps / 10, optim::cosine(tuning.lr, tuning.steps));
  ProgressBar bar("fine-tuning", tuning.steps);
  for (Size step = 0; step < tuning.steps; ++step) {
    const Tensor starts = randint(text.numel() - window + 1, {tuning.batch, 1});
    const Tensor loss = next_token_loss(model, text[starts + arange(window)]);
    if (!std::isfinite(loss.item())) throw Error("the loss is no longer finite; try a lower --lr");
    optimizer.options.lr = schedule.next();
    optimizer.step(model, backward(loss));
    bar.advance("loss " + std::to_string(loss.item()));
  }
}

}  // namespace pretrained
