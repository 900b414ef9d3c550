#pragma once

#include <spool/autograd/tracking.hpp>
#include <spool/nn/visitor.hpp>

/// One step of a recurrent layer, on `[batch, in]` or `[in]`. A state left out is zeros.
namespace spool {
namespace nn {

enum class Nonlinearity : std::uint8_t { tanh, relu };

struct CellOptions {
  bool bias = true;
  /// For RNNCell alone.
  Nonlinearity nonlinearity = Nonlinearity::tanh;
  DType dtype = default_dtype();
  /// Both are by default uniform in ±1/sqrt(hidden).
  Initializer weight_init = {};
  Initializer bias_init = {};
};

/// A cell's parameters, with the gates stacked on the first axis in PyTorch's order.
struct CellWeights {
  Parameter weight_ih, weight_hh, bias_ih, bias_hh;
  /// Only in an LSTM with `proj_size`.
  Parameter weight_hr;
  SPOOL_FIELDS(weight_ih, weight_hh, bias_ih, bias_hh, weight_hr)
};

struct LSTMState {
  Tensor h = {};
  Tensor c = {};
};

struct RNNCell : CellWeights {
  RNNCell(Size in, Size hidden, const CellOptions& options = {},
          Location location = Location::here());
  Tensor operator()(const Tensor& x, const Tensor& h = {}) const;

  Nonlinearity nonlinearity;
};

struct LSTMCell : CellWeights {
  LSTMCell(Size in, Size hidden, const CellOptions& options = {},
           Location location = Location::here());
  LSTMState operator()(const Tensor& x, const LSTMState& state = {}) const;
};

struct GRUCell : CellWeights {
  GRUCell(Size in, Size hidden, const CellOptions& options = {},
          Location location = Location::here());
  Tensor operator()(const Tensor& x, const Tensor& h = {}) const;
};

}  // namespace nn

/// Cuts the graph at a state that is carried from one batch to the next.
template <std::same_as<nn::LSTMState> State>
[[nodiscard]] State detach(const State& state, Location location = Location::here()) {
  return {detach(state.h, location), detach(state.c, location)};
}

}  // namespace spool
