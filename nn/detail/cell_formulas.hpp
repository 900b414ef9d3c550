#pragma once

#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/nn/cells.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/tensor/primitives/device_of.hpp>

/// The equations that the cells and the recurrent layers share. Each is given the part of the gates
/// that does not depend on the state, which a layer computes for all steps at once.
namespace spool::detail {

struct RNNFormula {
  static constexpr Size gates = 1;
  using State = std::array<Tensor, 1>;

  State operator()(const nn::CellWeights& w, const Tensor& from_input, const State& state) const {
    const Tensor total = linear(state[0], w.weight_hh, from_input);
    return {nonlinearity == nn::Nonlinearity::tanh ? tanh(total) : relu(total)};
  }

  nn::Nonlinearity nonlinearity;
};

struct LSTMFormula {
  static constexpr Size gates = 4;
  using State = std::array<Tensor, 2>;

  State operator()(const nn::CellWeights& w, const Tensor& from_input, const State& state) const {
    const auto& [h, c] = state;
    const auto [input, forget, candidate, output] =
        chunk<4>(linear(h, w.weight_hh, from_input), -1);
    const Tensor next_c = sigmoid(forget) * c + sigmoid(input) * tanh(candidate);
    const Tensor next_h = sigmoid(output) * tanh(next_c);
    return {w.weight_hr.defined() ? linear(next_h, w.weight_hr) : next_h, next_c};
  }
};

struct GRUFormula {
  static constexpr Size gates = 3;
  using State = std::array<Tensor, 1>;

  State operator()(const nn::CellWeights& w, const Tensor& from_input, const State& state) const {
    const Tensor& h = state[0];
    const auto [x_reset, x_update, x_new] = chunk<3>(from_input, -1);
    const auto [h_reset, h_update, h_new] = chunk<3>(linear(h, w.weight_hh, w.bias_hh), -1);
    const Tensor candidate = tanh(x_new + sigmoid(x_reset + h_reset) * h_new);
    return {candidate + sigmoid(x_update + h_update) * (h - candidate)};
  }
};

/// `options` are a cell's or a layer's.
nn::CellWeights cell_weights(std::string_view layer, Size gates, Size in, Size hidden,
                             Size projection, const auto& options) {
  if (options.nonlinearity != nn::Nonlinearity::tanh && gates != RNNFormula::gates)
    fail("{}: only RNN and RNNCell take nonlinearity", layer);
  const double bound = 1 / std::sqrt(checked_count(layer, "hidden_size", hidden));
  const auto make = [&](const Shape& shape, const Initializer& given) {
    return Parameter(shape, given ? given : nn::init::uniform(-bound, bound), options.dtype);
  };
  const auto bias = [&] {
    return options.bias ? make({gates * hidden}, options.bias_init) : Parameter();
  };
  return {make({gates * hidden, checked_width(layer, "input_size", in)}, options.weight_init),
          make({gates * hidden, projection > 0 ? projection : hidden}, options.weight_init), bias(),
          bias(), projection > 0 ? make({projection, hidden}, options.weight_init) : Parameter()};
}

template <class Formula>
Tensor gates_from_input(std::string_view layer, const nn::CellWeights& w, const Tensor& x) {
  require_width(layer, x, w.weight_ih.size(1));
  nn::infer_shape(w.weight_ih, {w.weight_ih.size(0), x.size(-1)});
  // A GRU's reset gate scales the second bias, which therefore stays with the state.
  if (std::same_as<Formula, GRUFormula> || !w.bias_hh.defined())
    return linear(x, w.weight_ih, w.bias_ih);
  return linear(x, w.weight_ih, w.bias_ih.defined() ? w.bias_ih + w.bias_hh : Tensor(w.bias_hh));
}

/// Checks that each part of `state` is `[leading..., its width]`, and fills in zeros for those left
/// out.
template <class Formula>
Formula::State completed(std::string_view layer, const nn::CellWeights& w,
                         typename Formula::State state, const Shape& leading) {
  for (std::size_t part = 0; part < state.size(); ++part) {
    Shape shape = leading;
    shape.push_back(part == 0 ? w.weight_hh.size(1) : w.weight_hh.size(0) / Formula::gates);
    if (!state[part].defined())
      state[part] = DeviceOf(w.weight_hh.device()).zeros(shape, w.weight_hh.dtype());
    if (state[part].shape() != shape) {
      fail("{}: the state {} is {}, but for this input the layer wants {}", layer,
           part == 0 ? 'h' : 'c', state[part].shape(), shape);
    }
  }
  return state;
}

}  // namespace spool::detail
