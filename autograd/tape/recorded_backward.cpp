#include <algorithm>
#include <cmath>

#include <spool/autograd/tape/backward_error.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/tape/recorded_backward.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {

RecordedBackward::RecordedBackward(Entry& op, std::span<const Tensor> dys, bool has_captures)
    : op_(op), dys_(dys.begin(), dys.end()), has_captures_(has_captures) {}

bool RecordedBackward::has_left_tape(const Tensor& gradient) const {
  const Exits exits = recorder.exits;
  const bool has_hidden_work = has_read_elements || exits.by_no_grad;
  if (!gradient.defined() || !(has_hidden_work || exits.by_detach || exits.by_sweep)) return false;
  // A hook that only looks at `dy` returns it, and so does one that cuts it off on purpose.
  const auto is_returned = [&](const Tensor& dy) { return &array_of(dy) == &array_of(gradient); };
  if (std::ranges::any_of(dys_, is_returned)) return false;
  if (exits.by_sweep) return true;
  if (std::ranges::none_of(dys_, &Tensor::tracked))
    return has_hidden_work && has_captures_ && !gradient.tracked();
  const std::vector<Entry*> sources = entries_behind({gradient}, first_);
  const auto is_source = [&](const Tensor& dy) {
    return std::ranges::count(sources, entry_of(dy));
  };
  return std::ranges::none_of(dys_, is_source) || (has_hidden_work && !tape_explains(gradient));
}

/// A gradient is linear in `dy`, so its recorded derivative times `dy` gives it back, unless some
/// part of it was never recorded.
bool RecordedBackward::tape_explains(const Tensor& gradient) const try {
  const Setting<Exits> same_exits(recorder.exits, {});
  const Setting<Observer*> unobserved(recorder.observer, nullptr);
  if (!std::ranges::all_of(dys_, &Tensor::tracked)) return true;
  const double length = std::sqrt(primitives::sum_of_squares({all_examples(gradient)}));
  const HiddenTangents hidden;
  const Gradients slopes =
      sweep({gradient}, {primitives::divided(gradient, length)},
            {.retain = true, .targets = TensorList(dys_), .stop_at_targets = true});
  double missing = length, scale = length;
  for (const Tensor& dy : dys_) {
    const Tensor terms = all_examples(primitives::multiplied(slopes.get_or_zeros(dy), dy));
    missing -= primitives::summed_to(terms, {}).item();
    scale += std::sqrt(primitives::sum_of_squares({terms}));
  }
  return !(std::abs(missing) > 1e-4 * scale);
} catch (const MissingDerivative&) {
  return true;  // That op will name itself.
}

/// Why `gradient`, which is on the tape as far as `dy` goes, may not be as to the op's inputs.
const char* RecordedBackward::hidden_factor(const Tensor& gradient) const {
  if (!gradient.defined()) return nullptr;
  if (op_.joint ? op_.joint->captures_result
                : std::ranges::any_of(op_.edges(), &Edge::captures_result)) {
    return "it captures the op's result, which there has no history and so no derivative; take "
           "that as an argument: (dy, y)";
  }
  // A hook has no factor but those that it chooses.
  if (!(has_read_elements || recorder.exits.by_no_grad) || !has_captures_ ||
      op_.op.text == std::string_view("hook"))
    return nullptr;
  const auto is_from_forward = [&](const Entry* entry) {
    return entry->number < first_ &&
           std::ranges::none_of(dys_, [&](const Tensor& dy) { return entry_of(dy) == entry; });
  };
  if (std::ranges::any_of(entries_behind({gradient}, first_), is_from_forward)) return nullptr;
  return "it makes a factor from elements or under NoGrad, which has no derivative; write that in "
         "recorded ops for higher derivatives";
}

Tensor RecordedBackward::checked(Tensor gradient) const {
  if (gradient.tracked() && entry_of(gradient)->kind == Entry::Kind::carrier) return gradient;
  const bool has_left = has_left_tape(gradient);
  const char* reason = has_left ? nullptr : hidden_factor(gradient);
  if (!has_left && reason == nullptr) return gradient;
  Tensors sources;
  for (const Edge& edge : op_.edges()) sources.push_back(stand_in_for(edge.input()));
  // Its derivative in `dy` is still right, and is all that a tangent needs. A factor, unlike a
  // term, is then part of that tangent too.
  if (!has_left) {
    const Tensor one = DeviceOf(gradient).ones({}, gradient.dtype());
    return product_of(gradient, without_derivative(one, sources, op_.op, reason));
  }
  sources.insert(sources.end(), dys_.begin(), dys_.end());
  sources.push_back(gradient);
  return without_derivative(
      std::move(gradient), sources, op_.op,
      "it leaves the tape, by reading elements, detach, NoGrad or a sweep without create_graph, so "
      "it has no derivative of its own; write it in ops or, for forward mode alone, give the op a "
      "tangent rule");
}

}  // namespace spool::detail
