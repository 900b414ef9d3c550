#pragma once

#include <spool/autograd/tracking.hpp>
#include <spool/nn/visitor.hpp>

/// One step of a recurrent layer, on `[batch, in]` or `[in]`. A state left out is zeros.
namespace spool {
namespace nn {

/// What a plain RNN applies at each step.
enum class Nonlinearity : std::uint8_t {
  /// `tanh`.
  tanh,
  /// `relu`.
  relu,
};

/// For `RNNCell`, `LSTMCell` and `GRUCell`.
struct CellOptions {
  /// Whether there is a bias.
  bool bias = true;
  /// For RNNCell alone.
  Nonlinearity nonlinearity = Nonlinearity::tanh;
  /// Of the parameters.
  DType dtype = default_dtype();
  /// By default, uniform in ±1/sqrt(hidden).
  Initializer weight_init = {};
  /// By default, uniform in ±1/sqrt(hidden).
  Initializer bias_init = {};
};

/// A cell's parameters, with the gates stacked on the first axis in PyTorch's order.
struct CellWeights {
  /// From the input and from the state: `[gates * hidden, in]`, `[gates * hidden, hidden]`, and
  /// twice `[gates * hidden]`.
  Parameter weight_ih, weight_hh, bias_ih, bias_hh;
  /// Only in an LSTM with `proj_size`.
  Parameter weight_hr;
  SPOOL_FIELDS(weight_ih, weight_hh, bias_ih, bias_hh, weight_hr)
};

/// What an LSTM carries from step to step.
struct LSTMState {
  /// The output.
  Tensor h = {};
  /// The memory.
  Tensor c = {};
};

/// `tanh`, or `relu`, of a linear map of the input and the state.
struct RNNCell : CellWeights {
  RNNCell(Size in, Size hidden, const CellOptions& options = {},
          Location location = Location::here());
  /// The next state.
  Tensor operator()(const Tensor& x, const Tensor& h = {}) const;

  /// As in the options.
  Nonlinearity nonlinearity;
};

/// Long short-term memory, with the gates input, forget, candidate and output.
struct LSTMCell : CellWeights {
  LSTMCell(Size in, Size hidden, const CellOptions& options = {},
           Location location = Location::here());
  /// The next state.
  LSTMState operator()(const Tensor& x, const LSTMState& state = {}) const;
};

/// A gated recurrent unit, with the gates reset, update and new.
struct GRUCell : CellWeights {
  GRUCell(Size in, Size hidden, const CellOptions& options = {},
          Location location = Location::here());
  /// The next state.
  Tensor operator()(const Tensor& x, const Tensor& h = {}) const;
};

}  // namespace nn

/// Cuts the graph at a state that is carried from one batch to the next.
template <std::same_as<nn::LSTMState> State>
[[nodiscard]] State detach(const State& state, Location location = Location::here()) {
  return {detach(state.h, location), detach(state.c, location)};
}

}  // namespace spool
