// An LSTM reads a text by truncated backpropagation: its state is carried from one window to the
// next, but the graph is cut there.

#include <spool/train/progress.hpp>

#include "text.hpp"

using namespace spool;

namespace {

constexpr Size streams = 16, window = 48;

struct CharModel {
  nn::Embedding embed{text::vocabulary, 32};
  nn::LSTM lstm{32, 192};
  nn::Linear out{192, text::vocabulary};
  SPOOL_FIELDS(embed, lstm, out)

  /// The logits for `[time, batch]` tokens. Moves `state` on.
  Tensor operator()(const Tensor& tokens, nn::LSTMState& state) const {
    const auto [output, next] = lstm(embed(tokens), state);
    state = detach(next);
    return out(output);
  }
};

double train(const Tensor& tokens, Size steps) {
  const Size length = tokens.numel() / streams;
  const Tensor columns =
      transpose(reshape(slice(tokens, 0, 0, length * streams), {streams, length}));
  const CharModel model;
  optim::Adam adam;
  optim::Schedule schedule = optim::cosine(1e-2, steps);
  nn::LSTMState state;
  Tensor loss;
  {
    ProgressBar bar("training", steps);
    for (Size step = 0, start = 0; step < steps; ++step, start += window) {
      if (start + 1 >= length) std::tie(start, state) = std::pair(0, nn::LSTMState{});
      const Tensor piece = slice(columns, 0, start, start + window + 1);
      loss = cross_entropy(model(slice(piece, 0, 0, -1), state), slice(piece, 0, 1));
      Gradients gradients = backward(loss);
      optim::clip_grad_norm(gradients, 1);
      adam.options.lr = schedule.next();
      adam.step(model, gradients);
      bar.advance("loss " + std::to_string(loss.item()));
    }
  }
  const NoGrad no_grad;
  state = {};
  Tensor token = slice(tokens, 0, 0, 1);
  for (int count = 0; count < 500; ++count) token = text::emit(model(token, state)[0]);
  return loss.item();
}

}  // namespace

int main(int argc, char** argv) { return text::run(argc, argv, 2 * streams, train); }
