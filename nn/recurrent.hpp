#pragma once

#include <spool/nn/cells.hpp>
#include <spool/nn/dropout.hpp>

/// The input is `[time, batch, in]`, `[batch, time, in]` with `batch_first`, or `[time, in]`. A
/// state is `[layers * directions, batch, hidden]`, or that without the batch; left out, it is
/// zeros.
namespace spool::nn {

/// For `RNN`, `LSTM` and `GRU`.
struct RecurrentOptions {
  /// Each reads the output of the one before.
  Size num_layers = 1;
  /// For RNN alone.
  Nonlinearity nonlinearity = Nonlinearity::tanh;
  /// Whether there is a bias.
  bool bias = true;
  /// The batch axis comes before that of time.
  bool batch_first = false;
  /// Between layers, while training.
  double dropout = 0;
  /// Adds a cell that reads backward, which doubles the output's width.
  bool bidirectional = false;
  /// For LSTM alone: if positive, `h` is projected down to this width.
  Size proj_size = 0;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// By default, uniform in ±1/sqrt(hidden).
  Initializer weight_init = {};
  /// By default, uniform in ±1/sqrt(hidden).
  Initializer bias_init = {};
};

/// The real steps of each padded sequence, as a list or an i64 vector. Each sequence then runs as
/// if alone, and its output past the end is zero.
struct Lengths : std::vector<Size> {
  Lengths() = default;
  Lengths(std::initializer_list<Size> lengths) : vector(lengths) {}
  Lengths(std::vector<Size> lengths) : vector(std::move(lengths)) {}
  Lengths(const Tensor& lengths);
};

/// `auto [output, state] = lstm(x)`.
template <class State>
struct RecurrentOutput {
  /// The last layer's `h` at every step, with the directions side by side.
  Tensor output;
  /// After the last step.
  State state;
};

/// What RNN, LSTM and GRU hold.
class Recurrent {
 public:
  /// Layer by layer, the forward direction before the reverse.
  std::vector<CellWeights> cells;

  /// Those that it was made with.
  const RecurrentOptions& options() const { return options_; }
  /// Shows its fields to a visitor.
  void visit(Visitor& visitor) const;

 private:
  friend struct RNN;
  friend struct LSTM;
  friend struct GRU;

  Recurrent(std::string_view name, Size gates, Size in, Size hidden,
            const RecurrentOptions& options, Location location);

  template <class Formula>
  RecurrentOutput<typename Formula::State> run(const Formula& formula, const Tensor& x,
                                               Formula::State initial,
                                               const Lengths& lengths) const;

  std::string_view name_;
  RecurrentOptions options_;
  Dropout dropout_;
  /// As `weight_ih_l0_reverse`, five for each cell.
  std::vector<std::string> paths_;
};

/// `RNNCell`, along a sequence.
struct RNN : Recurrent {
  RNN(Size in, Size hidden, const RecurrentOptions& options = {},
      Location location = Location::here());
  /// Runs from the given state over all of `x`.
  RecurrentOutput<Tensor> operator()(const Tensor& x, const Tensor& h = {},
                                     const Lengths& lengths = {}) const;
};

/// `LSTMCell`, along a sequence.
struct LSTM : Recurrent {
  LSTM(Size in, Size hidden, const RecurrentOptions& options = {},
       Location location = Location::here());
  /// Runs from the given state over all of `x`.
  RecurrentOutput<LSTMState> operator()(const Tensor& x, const LSTMState& state = {},
                                        const Lengths& lengths = {}) const;
};

/// `GRUCell`, along a sequence.
struct GRU : Recurrent {
  GRU(Size in, Size hidden, const RecurrentOptions& options = {},
      Location location = Location::here());
  /// Runs from the given state over all of `x`.
  RecurrentOutput<Tensor> operator()(const Tensor& x, const Tensor& h = {},
                                     const Lengths& lengths = {}) const;
};

}  // namespace spool::nn
