#pragma once

#include <spool/autograd/tape/entry.hpp>

namespace spool::detail {

/// The recorded ops that lead from some inputs to an output, oldest first. The output must outlive
/// it.
class ForwardSweep {
 public:
  ForwardSweep(TensorList inputs, Entry& output);

  /// The output's tangent, from one for each input. An undefined one is zero.
  Tensor tangent(TensorList directions, bool create_graph) const;

  /// The same for any kind of `Derivative`, which is zero as default-constructed.
  /// `push(op, of_edges, of_results)` takes them through one op.
  template <class Derivative>
  Derivative run(std::span<const Derivative> of_inputs, const auto& push) const {
    pool::Vector<Derivative> slots(slot_count_), of_edges;
    std::ranges::copy(of_inputs, slots.begin());
    const Read* read = reads_.data();
    for (const Step& step : steps_) {
      for (const Read* end = read + step.op->edge_count; read != end; ++read) {
        of_edges.push_back(read->slot == none ? Derivative()
                           : read->is_last    ? std::move(slots[read->slot])
                                              : slots[read->slot]);
      }
      push(*step.op, std::span<const Derivative>(of_edges),
           std::span(slots).subspan(step.first_slot, step.op->result_count()));
      of_edges.clear();
    }
    return output_slot_ == none ? Derivative() : slots[output_slot_];
  }

 private:
  static constexpr std::int32_t none = -1;

  /// Each input and each result has a slot for its derivative.
  struct Step {
    Entry* op;
    std::int32_t first_slot;
  };

  /// What one edge of a step leads to.
  struct Read {
    std::int32_t slot;
    bool is_last = false;
  };

  pool::Vector<Step> steps_;
  pool::Vector<Read> reads_;
  std::int32_t slot_count_;
  std::int32_t output_slot_ = none;
};

}  // namespace spool::detail
