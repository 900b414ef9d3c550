#include <spool/nn/detail/cell_formulas.hpp>
#include <spool/nn/recurrent.hpp>

namespace spool::nn {

using detail::fail;
using Sequence = detail::pool::Vector<Tensor>;

namespace {

constexpr Size most_layers = 1024;

constexpr std::array<std::pair<std::string_view, Parameter CellWeights::*>, 5> weight_fields{
    {{"weight_ih", &CellWeights::weight_ih},
     {"weight_hh", &CellWeights::weight_hh},
     {"bias_ih", &CellWeights::bias_ih},
     {"bias_hh", &CellWeights::bias_hh},
     {"weight_hr", &CellWeights::weight_hr}}};

/// `[time, batch, 1]`: whether each step is real. Undefined without lengths.
Tensor real_steps(std::string_view layer, const Lengths& lengths, const Tensor& sequence) {
  if (lengths.empty()) return {};
  const Size steps = sequence.size(0), batch = sequence.size(1);
  if (std::ssize(lengths) != batch)
    fail("{}: lengths has {} entries for a batch of {}", layer, lengths.size(), batch);
  for (const Size length : lengths) {
    if (length < 1 || length > steps)
      fail("{}: lengths has the entry {}, outside [1, {}]", layer, length, steps);
  }
  const DefaultDevice beside_it(sequence.device());
  return reshape(arange(steps), {steps, 1, 1}) < tensor<Size>(lengths, {batch, 1});
}

Tensor without_padding(const Tensor& x, const Tensor& real) {
  return real.defined() ? where(real, x, 0) : x;
}

/// Runs one cell along the sequence, leaves `state` at its last value, and returns every `h`.
template <class Formula>
Tensor unroll(const Formula& formula, const CellWeights& weights, const Tensor& from_input,
              const Tensor& real, bool reverse, typename Formula::State& state) {
  const Size steps = from_input.size(0);
  if (steps == 0) return slice(unsqueeze(state[0], 0), 0, 0, 0);
  Sequence outputs(steps);
  for (Size count = 0; count < steps; ++count) {
    const Size t = reverse ? steps - 1 - count : count;
    auto next = formula(weights, from_input[t], state);
    for (std::size_t part = 0; part < state.size(); ++part) {
      state[part] =
          real.defined() ? where(real[t], next[part], state[part]) : std::move(next[part]);
    }
    outputs[t] = state[0];
  }
  return without_padding(stack(outputs), real);
}

}  // namespace

Lengths::Lengths(const Tensor& lengths) : vector(lengths.to_vector<Size>()) {
  if (lengths.dtype() != DType::i64 || lengths.rank() > 1)
    fail("lengths must be an i64 vector, not {}{}", lengths.dtype(), lengths.shape());
}

Recurrent::Recurrent(std::string_view name, Size gates, Size in, Size hidden,
                     const RecurrentOptions& options, Location location)
    : name_(name), options_(options) {
  const detail::Constructing constructing(*this, location);
  dropout_ = Dropout(detail::checked_probability(name, "dropout", options.dropout));
  if (options.num_layers < 1 || options.num_layers > most_layers)
    fail("{}: num_layers is {}, outside [1, {}]", name, options.num_layers, most_layers);
  if (options.proj_size < 0 ||
      options.proj_size >= detail::checked_count(name, "hidden_size", hidden)) {
    fail("{}: proj_size is {}, outside [0, {}), the hidden_size", name, options.proj_size, hidden);
  }
  if (options.proj_size > 0 && name != "LSTM") fail("{}: only LSTM takes proj_size", name);

  const Size directions = options.bidirectional ? 2 : 1;
  for (Size layer = 0; layer < options.num_layers; ++layer) {
    for (Size direction = 0; direction < directions; ++direction) {
      cells.push_back(detail::cell_weights(name, gates, in, hidden, options.proj_size, options));
      for (const auto& [field, member] : weight_fields)
        paths_.push_back(fmt::format("{}_l{}{}", field, layer, direction == 1 ? "_reverse" : ""));
    }
    in = directions * cells.back().weight_hh.size(1);
  }
}

void Recurrent::visit(Visitor& visitor) const {
  std::size_t next = 0;
  for (const CellWeights& cell : cells) {
    for (const auto& [field, member] : weight_fields) visitor(paths_.at(next++), cell.*member);
  }
  visitor("dropout", dropout_);
}

template <class Formula>
RecurrentOutput<typename Formula::State> Recurrent::run(const Formula& formula, const Tensor& x,
                                                        Formula::State initial,
                                                        const Lengths& lengths) const {
  const auto running = detail::entering(*this, cells[0].weight_ih);
  if (x.rank() != 2 && x.rank() != 3) {
    fail("{}: the input is {}, but the layer wants [{}, width] or [time, width]", name_, x.shape(),
         options_.batch_first ? "batch, time" : "time, batch");
  }
  detail::require_width(name_, x, cells[0].weight_ih.size(1));
  const bool is_batched = x.rank() == 3;
  Tensor sequence = !is_batched ? unsqueeze(x, 1) : options_.batch_first ? transpose(x, 0, 1) : x;
  const Size batch = sequence.size(1), count = std::ssize(cells),
             directions = options_.bidirectional ? 2 : 1;
  const Tensor real = real_steps(name_, lengths, sequence);
  initial = detail::completed<Formula>(name_, cells[0], initial,
                                       is_batched ? Shape{count, batch} : Shape{count});
  sequence = without_padding(sequence, real);

  constexpr std::size_t parts = std::tuple_size_v<typename Formula::State>;
  std::array<Sequence, parts> finals;
  for (Size first = 0; first < count; first += directions) {
    if (first > 0) sequence = dropout_(sequence);
    Sequence outputs;
    for (Size k = first; k < first + directions; ++k) {
      typename Formula::State state;
      for (std::size_t part = 0; part < parts; ++part)
        state[part] = is_batched ? initial[part][k] : unsqueeze(initial[part][k], 0);
      outputs.push_back(unroll(formula, cells[k],
                               detail::gates_from_input<Formula>(name_, cells[k], sequence), real,
                               k > first, state));
      for (std::size_t part = 0; part < parts; ++part) finals[part].push_back(state[part]);
    }
    sequence = directions == 1 ? outputs[0] : cat(outputs, -1);
  }

  RecurrentOutput<typename Formula::State> result{!is_batched            ? squeeze(sequence, 1)
                                                  : options_.batch_first ? transpose(sequence, 0, 1)
                                                                         : sequence};
  for (std::size_t part = 0; part < parts; ++part)
    result.state[part] = is_batched ? stack(finals[part]) : cat(finals[part]);
  return result;
}

RNN::RNN(Size in, Size hidden, const RecurrentOptions& options, Location location)
    : Recurrent("RNN", detail::RNNFormula::gates, in, hidden, options, location) {}

RecurrentOutput<Tensor> RNN::operator()(const Tensor& x, const Tensor& h,
                                        const Lengths& lengths) const {
  const auto [output, last] = run(detail::RNNFormula{options().nonlinearity}, x, {h}, lengths);
  return {output, last[0]};
}

LSTM::LSTM(Size in, Size hidden, const RecurrentOptions& options, Location location)
    : Recurrent("LSTM", detail::LSTMFormula::gates, in, hidden, options, location) {}

RecurrentOutput<LSTMState> LSTM::operator()(const Tensor& x, const LSTMState& state,
                                            const Lengths& lengths) const {
  const auto [output, last] = run(detail::LSTMFormula{}, x, {state.h, state.c}, lengths);
  return {output, {last[0], last[1]}};
}

GRU::GRU(Size in, Size hidden, const RecurrentOptions& options, Location location)
    : Recurrent("GRU", detail::GRUFormula::gates, in, hidden, options, location) {}

RecurrentOutput<Tensor> GRU::operator()(const Tensor& x, const Tensor& h,
                                        const Lengths& lengths) const {
  const auto [output, last] = run(detail::GRUFormula{}, x, {h}, lengths);
  return {output, last[0]};
}

}  // namespace spool::nn
