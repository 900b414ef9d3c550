// A small GPT: transformer layers under a causal mask, with the output tied to the embedding.

#include <spool/train/progress.hpp>

#include "text.hpp"

using namespace spool;

namespace {

constexpr Size context = 64, width = 96;

struct GPT {
  nn::Embedding embed{text::vocabulary, width}, position{context, width};
  std::vector<nn::TransformerEncoderLayer> blocks;
  nn::LayerNorm1D norm{width};
  nn::Linear out{width, text::vocabulary, {.bias = false}};
  SPOOL_FIELDS(embed, position, blocks, norm, out)

  explicit GPT(std::size_t depth) {
    const nn::TransformerOptions options{.dim_feedforward = 4 * width,
                                         .dropout = 0,
                                         .activation = gelu,
                                         .batch_first = true,
                                         .norm_first = true};
    while (blocks.size() < depth) blocks.emplace_back(width, 4, options);
    nn::tie(embed.weight, out.weight);
  }

  /// From `[..., time]` tokens to the logits of the next ones.
  Tensor operator()(const Tensor& tokens) const {
    Tensor h = embed(tokens) + position(arange(tokens.size(-1)));
    for (const auto& block : blocks) h = block(h, {.is_causal = true});
    return out(norm(h));
  }
};

double train(const Tensor& tokens, Size steps) {
  const GPT model(2);
  optim::AdamW optimizer;
  optim::Schedule schedule = optim::warmup(steps / 20, optim::cosine(4e-3, steps));
  Tensor loss;
  {
    ProgressBar bar("training", steps);
    for (Size step = 0; step < steps; ++step) {
      const Tensor places = randint(tokens.numel() - context, {12, 1}) + arange(context);
      loss = cross_entropy(model(tokens[places]), tokens[places + 1]);
      optimizer.options.lr = schedule.next();
      optimizer.step(model, backward(loss));
      bar.advance("loss " + std::to_string(loss.item()));
    }
  }
  const NoGrad no_grad;
  Tensor recent = slice(tokens, 0, 0, context);
  for (int count = 0; count < 500; ++count)
    recent = cat({slice(recent, 0, 1), text::emit(model(recent)[-1])});
  return loss.item();
}

}  // namespace

int main(int argc, char** argv) { return text::run(argc, argv, context + 1, train); }
