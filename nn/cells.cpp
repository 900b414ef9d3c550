#include <spool/nn/cells.hpp>
#include <spool/nn/detail/cell_formulas.hpp>

namespace spool::nn {

using detail::cell_weights;
using detail::GRUFormula;
using detail::LSTMFormula;
using detail::RNNFormula;

namespace {

template <class Formula>
auto step(std::string_view cell, const Formula& formula, const CellWeights& w, const Tensor& x,
          const typename Formula::State& state) {
  const Tensor from_input = detail::gates_from_input<Formula>(cell, w, x);
  Shape batch = x.shape();
  batch.erase(-1);
  return formula(w, from_input, detail::completed<Formula>(cell, w, state, batch));
}

}  // namespace

RNNCell::RNNCell(Size in, Size hidden, const CellOptions& options, Location location)
    : nonlinearity(options.nonlinearity) {
  const detail::Constructing constructing(*this, location);
  CellWeights::operator=(cell_weights("RNNCell", RNNFormula::gates, in, hidden, 0, options));
}

Tensor RNNCell::operator()(const Tensor& x, const Tensor& h) const {
  const auto running = detail::entering(*this, weight_ih);
  return step("RNNCell", RNNFormula{nonlinearity}, *this, x, {h})[0];
}

LSTMCell::LSTMCell(Size in, Size hidden, const CellOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  CellWeights::operator=(cell_weights("LSTMCell", LSTMFormula::gates, in, hidden, 0, options));
}

LSTMState LSTMCell::operator()(const Tensor& x, const LSTMState& state) const {
  const auto running = detail::entering(*this, weight_ih);
  const auto [h, c] = step("LSTMCell", LSTMFormula{}, *this, x, {state.h, state.c});
  return {h, c};
}

GRUCell::GRUCell(Size in, Size hidden, const CellOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  CellWeights::operator=(cell_weights("GRUCell", GRUFormula::gates, in, hidden, 0, options));
}

Tensor GRUCell::operator()(const Tensor& x, const Tensor& h) const {
  const auto running = detail::entering(*this, weight_ih);
  return step("GRUCell", GRUFormula{}, *this, x, {h})[0];
}

}  // namespace spool::nn
