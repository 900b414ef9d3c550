#include <algorithm>

#include <spool/autograd/detail/recorded_backward.hpp>

namespace spool::detail {

RecordedBackward::RecordedBackward(Entry& op, std::span<const Tensor> dys, bool has_captures)
    : op_(op), dys_(dys.begin(), dys.end()), has_captures_(has_captures) {}

bool RecordedBackward::has_left_tape(const Tensor& gradient) const {
  if (!gradient.defined() || !(has_read_elements || recorder.has_detached)) return false;
  // A hook that only looks at `dy` returns it, and so does one that cuts it off on purpose.
  const auto is_returned = [&](const Tensor& dy) { return &array_of(dy) == &array_of(gradient); };
  if (std::ranges::any_of(dys_, is_returned)) return false;
  if (std::ranges::none_of(dys_, &Tensor::tracked))
    return has_read_elements && has_captures_ && !gradient.tracked();
  const std::vector<Entry*> sources = entries_behind({gradient}, first_);
  return std::ranges::none_of(
      dys_, [&](const Tensor& dy) { return std::ranges::count(sources, entry_of(dy)) > 0; });
}

Tensor RecordedBackward::checked(Tensor gradient) const {
  if (!has_left_tape(gradient)) return gradient;
  Tensors sources(dys_.begin(), dys_.end());
  sources.push_back(gradient);
  for (const Edge& edge : op_.edges()) sources.push_back(stand_in_for(edge.input()));
  return without_derivative(
      std::move(gradient), sources, op_.op,
      "it leaves the tape, by reading elements, detach, NoGrad or a sweep without create_graph, so "
      "it has no derivative of its own; write it in ops for jvp and for higher derivatives");
}

}  // namespace spool::detail
