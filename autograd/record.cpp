#include <algorithm>

#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

/// Shows the op to the observers, unlinks its values, and returns how many edges it needs.
[[gnu::always_inline]] inline std::int32_t begin_op(const OpName& op, std::span<Tensor> values,
                                                    Inputs inputs) {
  for (Tensor& value : values) {
    if (!value.defined()) fail("{}: the value passed to record is undefined", to_string(op));
    if (value.tracked()) TensorAccess::set_link(value, {});
  }
  notify(&Observer::on_record, op, inputs, values);
  std::int32_t edges = 0;
  for (const Tensor* input : inputs) edges += input->tracked() ? 1 : 0;
  return recorder.paused ? 0 : edges;
}

}  // namespace

Recording::Recording(const OpName& op, Tensor& value, Inputs inputs, std::size_t bytes,
                     bool keeps_result) {
  const std::int32_t edges = begin_op(op, {&value, 1}, inputs);
  if (edges == 0 || !is_floating(value.dtype())) return;
  entry_ = &Entry::attach(value, Entry::Kind::op, op, edges, bytes);
  if (keeps_result) entry_->result = Shared<Array>::join(&array_of(value));
  free_ = reinterpret_cast<std::byte*>(entry_->edges().data() + edges);
  notify(&Observer::on_entry, *entry_);
}

void Recording::connect(const Tensor& input, Closure* closure) {
  entry_->connect(*entry_of(input), position_, closure);
}

Tensors record_joint(const OpName& op, Tensors values, TensorList inputs, JointBackward backward,
                     const JointOptions& options) {
  const std::int32_t edges = begin_op(op, values, pointers_to(inputs));
  if (edges == 0) return values;
  const Shared<Link> owner = Entry::make(Entry::Kind::joint, op, {}, DType::f32, edges);
  Entry& joint = *entry_of(owner);
  joint.joint = std::make_unique<Joint>(
      Joint{std::move(backward), values, std::ssize(inputs), options.may_omit});
  for (Tensor& result : joint.joint->results) {
    if (!options.keeps_results) result = placeholder(result.shape(), result.dtype());
  }
  for (std::int32_t position = 0; const Tensor& input : inputs) {
    if (input.tracked()) joint.connect(*entry_of(input), position);
    ++position;
  }
  notify(&Observer::on_entry, joint);
  return joint.as_outputs(std::move(values));
}

Tensor without_derivative(Tensor value, TensorList inputs) {
  // The observers see only the op that this value is passed to.
  const Setting<Observer*> unobserved(recorder.observer, nullptr);
  const auto refuse = [](const Tensor&) -> Tensor {
    fail(
        "it has no derivative; pass its result to record with a backward function, or detach its "
        "inputs. In a backward function, use ops instead to have higher derivatives");
  };
  Recording recording("map_xtensor", value, pointers_to(inputs),
                      inputs.size() * closure_bytes<decltype(refuse)>, false);
  for (const Tensor& input : inputs) recording.add(input, refuse);
  return value;
}

}  // namespace spool::detail
