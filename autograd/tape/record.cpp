#include <algorithm>

#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/backward_error.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/loans.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/routing.hpp>

namespace spool::detail {
namespace {

/// Unlinks an op's values, and shows it to the observers.
[[gnu::noinline]] void present(const OpName& op, std::span<Tensor> values, Inputs inputs) {
  for (Tensor& value : values) {
    if (!value.defined()) fail("{}: the value passed to record is undefined", to_string(op));
    TensorAccess::set_link(value, {});
  }
  notify(&Observer::on_record, op, inputs, values);
}

/// On the CPU, and not borrowed.
bool are_ordinary(const auto& inputs) {
  return std::ranges::all_of(inputs, [](const Tensor* x) {
    return !x->defined() || (array_of(*x).is_on_cpu() && !array_of(*x).is_borrowed());
  });
}

bool has_loan(Inputs inputs) {
  return std::ranges::any_of(inputs, [](const Tensor* x) {
    return x->defined() && array_of(all_examples(*x)).is_borrowed();
  });
}

/// Moves an op's values to the device of its inputs, if they were made elsewhere, and gives them
/// every level of `vmap` that those have.
[[gnu::noinline]] void bring_home(const OpName& op, std::span<Tensor> values, Inputs inputs) {
  const auto device_of = [](const Tensor& x) {
    return x.tracked() ? entry_of(x)->device : x.device();
  };
  const Tensor* placed = nullptr;
  for (const Tensor* input : inputs) {
    if (!input->defined() || primitives::follows_others(*input, device_of(*input))) continue;
    if (placed == nullptr) placed = input;
    if (device_of(*input) != device_of(*placed) && !primitives::mixes_freely)
      primitives::refuse_mixing(to_string(op), *placed, device_of(*placed), *input,
                                device_of(*input));
  }
  for (Tensor& value : values) {
    if (placed != nullptr && value.defined() && value.device() != device_of(*placed))
      value = moved(value, device_of(*placed));
    fusion::name(value, op.text);
    for (const Tensor* input : inputs) {
      for (const Batch* batch = batch_in(*input); batch != nullptr && value.defined();
           batch = batch_in(batch->inner))
        value = lifted_to(value, batch->level);
    }
  }
}

std::int32_t edges_needed(const auto& inputs) {
  if (recorder.paused) return 0;
  std::int32_t edges = 0;
  for (const Tensor* input : inputs) edges += input->tracked() ? 1 : 0;
  return edges;
}

/// A backward function has every reason to use the values that the forward pass saw, unless they
/// were stale then.
bool is_stale(const Tensor& input) {
  const Entry& entry = *entry_of(input);
  if (entry.kind != Entry::Kind::parameter || entry.present_value == &array_of(input)) [[likely]]
    return false;
  if (recorder.sweeping == nullptr) return recorder.nested_forward == nullptr;
  return std::ranges::any_of(recorder.sweeping->edges(), [&](const Edge& edge) {
    return edge.is_stale && edge.target == &entry;
  });
}

/// Returns whether an input may have a tangent.
bool connect_tracked(Entry& entry, const auto& inputs) {
  bool may_have_tangents = recorder.tangent_level != nullptr;
  Edge* edge = entry.edges().data();
  for (std::int32_t position = 0; const Tensor* input : inputs) {
    if (input->tracked()) {
      connect(*edge, *entry_of(*input), position);
      may_have_tangents |= entry_of(*input)->tangents != nullptr;
      if (is_stale(*input)) [[unlikely]]
        edge->is_stale = true;
      ++edge;
    }
    ++position;
  }
  notify(&Observer::on_entry, entry);
  return may_have_tangents;
}

/// One that is also an input's value may be captured as that.
[[gnu::noinline]] bool may_be_captured(const OpName& op, const Tensor& value, Inputs inputs) {
  const auto is_value = [&](const Tensor* x) {
    return x->defined() && &array_of(*x) == &array_of(value);
  };
  return std::ranges::none_of(inputs, is_value) && !is_built_in(op);
}

}  // namespace

template <std::size_t Count>
[[gnu::flatten]] Recording::Recording(const OpName& op, Tensor& value,
                                      std::span<const Tensor* const, Count> inputs,
                                      std::size_t bytes, bool keeps_result) {
  if (recorder.observer != nullptr || !value.defined() || value.tracked() ||
      !array_of(value).is_on_cpu() || !are_ordinary(inputs)) [[unlikely]] {
    if (has_loan(inputs)) borrowed_inputs_ = inputs;
    bring_home(op, {&value, 1}, inputs);
    present(op, {&value, 1}, inputs);
  }
  const std::int32_t edges = edges_needed(inputs);
  if (edges == 0 || !is_floating(value.dtype())) return;
  Entry& entry = Entry::attach(value, Entry::Kind::op, op, edges, bytes);
  if (!array_of(value).has_one_owner() && may_be_captured(op, value, inputs)) [[unlikely]]
    shared_result_ = &array_of(value);
  if (keeps_result) entry.result = Shared<Array>::join(&array_of(value));
  edge_ = entry.edges().data();
  free_ = reinterpret_cast<std::byte*>(edge_ + edges);
  may_have_tangents_ = connect_tracked(entry, inputs);
  has_more_to_do_ = may_have_tangents_ || !borrowed_inputs_.empty();
}

void Recording::finish_the_rest(Tensor& value) const {
  Entry& entry = *entry_of(value);
  if (may_have_tangents_ && !TangentLevel::push(entry)) return TensorAccess::set_link(value, {});
  if (entry.kind == Entry::Kind::carrier) return entry.release();
  if (!borrowed_inputs_.empty() && std::ranges::any_of(entry.edges(), &Edge::has_captures))
    guard_loans(entry.op, {&value, 1}, borrowed_inputs_);
}

template Recording::Recording(const OpName&, Tensor&, InputsOf<1>, std::size_t, bool);
template Recording::Recording(const OpName&, Tensor&, InputsOf<2>, std::size_t, bool);
template Recording::Recording(const OpName&, Tensor&, Inputs, std::size_t, bool);

Tensors record_joint(const OpName& op, Tensors values, TensorList inputs, Joint joint) {
  const auto pointers = pointers_to(inputs);
  present(op, values, pointers);
  const std::int32_t edges = edges_needed(pointers);
  if (edges == 0) return values;
  auto kept = std::make_unique<Joint>(std::move(joint));
  if (!values.empty()) kept->levels = levels_of(values[0]);
  kept->results = values;
  for (Tensor& result : kept->results) {
    if (!kept->keeps_results) result = placeholder(result.shape(), result.dtype());
  }
  kept->input_count = std::ssize(inputs);
  const Shared<Link> owner =
      Entry::make(Entry::Kind::joint, op, {}, DType::f32,
                  values.empty() ? Device::cpu() : values[0].device(), edges);
  Entry& entry = *entry_of(owner);
  entry.joint = std::move(kept);
  if (connect_tracked(entry, pointers) && !TangentLevel::push(entry)) return values;
  values = entry.as_outputs(std::move(values));
  if (has_loan(pointers)) guard_loans(op, values, pointers);
  return values;
}

Tensors record_joint(const OpName& op, Tensors values, TensorList inputs, JointBackward backward,
                     JointTangent tangent, bool keeps_results) {
  const auto pointers = pointers_to(inputs);
  bring_home(op, values, pointers);
  const auto is_captured = [&](const Tensor& value) {
    return value.defined() && is_floating(value.dtype()) && !array_of(value).has_one_owner() &&
           may_be_captured(op, value, pointers) &&
           (holds(backward, array_of(value)) || holds(tangent, array_of(value)));
  };
  const bool captures_result =
      !keeps_results && !recorder.paused && std::ranges::any_of(values, is_captured);
  Joint joint{.backward = std::move(backward),
              .keeps_results = keeps_results,
              .captures_result = captures_result,
              .tangent = std::move(tangent)};
  for (const Tensor& input : inputs) {
    if (joint.tangent)
      joint.inputs.push_back(input.defined() ? placeholder(input.shape(), input.dtype()) : input);
    if (!recorder.paused && input.tracked() && entry_of(input)->kind == Entry::Kind::parameter)
      joint.parameters.push_back(input);
  }
  return record_joint(op, std::move(values), inputs, std::move(joint));
}

Tensor without_derivative(Tensor value, TensorList inputs, const OpName& op, const char* reason) {
  // The observers see only the op that this value is passed to.
  const Setting<Observer*> unobserved(recorder.observer, nullptr);
  const auto refuse = [op, reason](const Tensor&) -> Tensor {
    throw MissingDerivative(op, -1, reason);
  };
  const auto pointers = pointers_to(inputs);
  Recording recording(op, value, Inputs(pointers),
                      inputs.size() * closure_bytes<decltype(refuse), SelfAdjoint>, false);
  for (const Tensor& input : inputs) recording.add(input, refuse, self_adjoint);
  recording.finish(value);
  return value;
}

}  // namespace spool::detail
