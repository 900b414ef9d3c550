#include <algorithm>

#include <spool/tensor/kernels/fused/program.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels::fused {

using Kind = Value::Kind;

Id Program::add(Value value) {
  if (value.kind != Kind::reduction) {
    for (const Id operand : value.operands()) value.varies |= values_[operand].varies;
  }
  // Constants stay apart, or two that happened to be equal would ask for other code.
  const bool may_repeat = value.kind != Kind::constant;
  const Id after = value.arity == 0 ? 0 : std::ranges::max(value.operands());
  const auto found =
      may_repeat ? std::find(values_.begin() + after, values_.end(), value) : values_.end();
  if (found != values_.end()) return static_cast<Id>(found - values_.begin());
  values_.push_back(value);
  return static_cast<Id>(values_.size() - 1);
}

Id Program::constant(double number, DType dtype) {
  return add({.kind = Kind::constant, .dtype = dtype, .number = number});
}

Id Program::leaf(const Tensor& x) {
  const Strides strides = strides_of(x);
  const auto same = std::ranges::find_if(leaves_, [&](const Tensor& other) {
    return &array_of(other).owner() == &array_of(x).owner() &&
           array_of(other).start() == array_of(x).start() && strides_of(other) == strides;
  });
  Value value{.kind = Kind::leaf,
              .dtype = x.dtype(),
              .number = static_cast<double>(same - leaves_.begin())};
  for (Size axis = 0; axis < shape_.size(); ++axis) value.varies[axis] = strides[axis] != 0;
  if (same == leaves_.end()) leaves_.push_back(x);
  return add(value);
}

Id Program::pointwise(Operation operation, std::span<const Id> operands, DType dtype,
                      bool flushes) {
  Value value{.kind = Kind::pointwise,
              .operation = operation,
              .dtype = dtype,
              .is_mask = detail::terms::is_logical(operation),
              .flushes_denormals = flushes};
  const bool connects = operation == Operation::both || operation == Operation::either;
  for (const Id id : operands) {
    const bool is_condition = connects || (operation == Operation::choose && value.arity == 0);
    value.slots[value.arity++] = is_condition ? mask(id, dtype) : converted(id, dtype, flushes);
  }
  return add(value);
}

Id Program::mask(Id id, DType width) {
  const Value given = values_[id];
  if (given.is_mask && given.dtype == width) return id;
  if (given.is_mask || given.dtype == DType::boolean)
    return add(
        {.kind = Kind::conversion, .dtype = width, .is_mask = true, .arity = 1, .slots = {id}});
  const std::array sides{id, constant(0, given.dtype)};
  return mask(pointwise(Operation::unequal, sides, given.dtype, given.flushes_denormals), width);
}

Id Program::converted(Id id, DType dtype, bool flushes_denormals) {
  const Value given = values_[id];
  if (given.is_mask || given.dtype == DType::boolean) {
    const std::array choices{id, constant(1, dtype), constant(0, dtype)};
    return pointwise(Operation::choose, choices, dtype, flushes_denormals);
  }
  if (given.dtype == dtype) return id;
  return add({.kind = Kind::conversion,
              .dtype = dtype,
              .flushes_denormals = flushes_denormals,
              .arity = 1,
              .slots = {id}});
}

Id Program::formula(const Term& term, std::span<const Id> inputs, DType working,
                    bool flushes_denormals) {
  Vector<std::pair<const Term::Node*, Id>> shared;
  const auto lowered = [&](const auto& self, const Term::Node& node) -> Id {
    if (node.operation == Operation::input) return inputs[static_cast<std::size_t>(node.number)];
    if (node.operation == Operation::constant) return constant(node.number, working);
    const auto known = std::ranges::find(shared, &node, &std::pair<const Term::Node*, Id>::first);
    if (known != shared.end()) return known->second;
    std::array<Id, 3> operands{};
    std::size_t count = 0;
    for (const auto& operand : node.operands()) operands[count++] = self(self, *operand);
    if (node.operation == Operation::log_gamma) operands[count++] = constant(node.number, working);
    const Id id = pointwise(node.operation, {operands.data(), count}, working, flushes_denormals);
    if (!node.has_one_owner()) shared.emplace_back(&node, id);
    return id;
  };
  return lowered(lowered, term.node());
}

Id Program::reduction(Reducer reducer, Id id, AxisSet axes, bool flushes_denormals) {
  return add({.kind = Kind::reduction,
              .reducer = reducer,
              .dtype = values_[id].dtype,
              .flushes_denormals = flushes_denormals,
              .arity = 1,
              .slots = {id},
              .varies = all_axes(shape_) & ~axes});
}

void Program::add_output(Id id) {
  if (values_[id].is_mask)
    id = add({.kind = Kind::conversion, .dtype = DType::boolean, .arity = 1, .slots = {id}});
  outputs_.push_back(id);
}

}  // namespace spool::kernels::fused
