#include <algorithm>
#include <cstdlib>

#include <spool/tensor/detail/denormals.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/tensor/primitives/fusion/backlog.hpp>
#include <spool/tensor/primitives/routing.hpp>

namespace spool::detail::fusion {
namespace {

/// Below this, a pass over the cache costs less than planning to save it.
constexpr Size fewest_by_default = Size{1} << 16;

Size fewest_in_force() {
  if (const Size known = fewest_deferred; known >= 0) return known;
  const char* const variable = std::getenv("SPOOL_FUSION");
  const std::string_view asked = variable == nullptr ? "" : variable;
  if (!asked.empty() && asked != "always" && asked != "never")
    fail("SPOOL_FUSION is \"{}\"; it must be always, never or unset", printable(asked));
  return fewest_deferred = asked.empty()       ? fewest_by_default
                           : asked == "always" ? 0
                                               : std::numeric_limits<Size>::max();
}

const Input& shown_by(const Tensor& x) {
  return static_cast<const Pending&>(array_of(x).storage()).input;
}

bool is_owed_itself(const Tensor& x) { return is_pending(x) && !shown_by(x).node->is_computed(); }

Tensor pending_tensor(Input shown, const Shape& shape) {
  const DType dtype = shown.node->dtype;
  return TensorAccess::make(
      make_array_over(std::make_unique<Pending>(std::move(shown)), nullptr, shape, dtype));
}

/// A shape without its axes of size 1.
struct Squeezed {
  explicit Squeezed(const Shape& full) {
    to_full.fill(nowhere);
    from_full.fill(nowhere);
    for (Size axis = 0, kept = 0; axis < full.size(); ++axis) {
      if (full[axis] == 1) continue;
      shape.push_back(full[axis]);
      from_full.at(axis) = static_cast<std::int8_t>(kept);
      to_full.at(kept++) = static_cast<std::int8_t>(axis);
    }
  }

  Shape shape;
  Places to_full, from_full;
};

template <class... Arguments>
NodePointer make_node(Arguments&&... arguments) {
  return std::allocate_shared<Node>(pool::Allocator<Node>(), std::forward<Arguments>(arguments)...);
}

/// Makes `x` an input of a node whose shape, before it was squeezed, had `rank` axes.
void connect(Node& node, const Tensor& x, const Squeezed& squeezed, Size rank) {
  Input input = is_pending(x) ? shown_by(x) : Input{make_node(value_of(x)), {}};
  if (!is_pending(x)) {
    for (Size axis = 0; axis < Shape::max_rank; ++axis)
      input.places[axis] = axis < x.rank() && x.size(axis) > 1 ? std::int8_t(axis) : nowhere;
  }
  input.places = moved_places(
      input.places, [&](Size axis) { return squeezed.from_full[axis + rank - x.rank()]; });
  node.inputs.push_back(std::move(input));
}

/// Nothing, if the inputs are all plain booleans.
std::optional<DType> working_type(std::span<const Tensor> inputs) {
  const auto number = std::ranges::find_if(inputs, is_floating, &Tensor::dtype);
  if (number != inputs.end()) return number->dtype();
  const auto mask = std::ranges::find_if(inputs, is_owed_itself);
  return mask == inputs.end() ? std::nullopt : std::optional(shown_by(*mask).node->working);
}

Size cost_of(const Term::Node& term, Size depth = 0) {
  // A shared term counts for each use, so the search is kept shallow.
  if (term.arity == 0 || depth > 5) return 0;
  Size cost = terms::is_arithmetic(term.operation) ? 1 : cost_of_function;
  for (const auto& operand : term.operands()) cost += cost_of(*operand, depth + 1);
  return cost;
}

void name_unnamed(Node& node, const char* op) {
  if (node.op != nullptr || node.is_computed()) return;
  node.op = op;
  for (const Input& input : node.inputs) name_unnamed(*input.node, op);
}

Tensor with_places(const Tensor& x, const Shape& shape, const auto& new_place) {
  return pending_tensor({shown_by(x).node, moved_places(shown_by(x).places, new_place)}, shape);
}

}  // namespace

constinit std::atomic<Size> fewest_deferred = -1;
constinit thread_local const char* default_name = nullptr;
constinit thread_local bool is_suspended = false;
constinit thread_local Witness witness = nullptr;

bool is_owed(const Tensor& x) { return is_owed_itself(all_examples(x)); }

bool defers(std::span<const Tensor> inputs, DType dtype) {
  const auto is_fusible = [](DType type) { return is_wide_float(type) || type == DType::boolean; };
  const Size fewest = fewest_in_force();
  if (is_suspended || !is_fusible(dtype) ||
      !std::ranges::all_of(inputs, is_fusible, &Tensor::dtype))
    return false;
  // Its memory may change before anybody asks for the result.
  if (std::ranges::any_of(inputs, [](const Tensor& x) { return array_of(x).is_borrowed(); }))
    return false;
  const Size numel = shape_of_all(inputs).numel();
  if (numel == 0 || (numel < fewest && std::ranges::none_of(inputs, is_owed_itself))) return false;
  const Device device = primitives::Operands(inputs).device();
  // A pass would widen each boolean to a float's mask, which takes ten times as long as the op.
  if (device == Device::cpu())
    return dtype != DType::boolean || std::ranges::any_of(inputs, [](const Tensor& x) {
             return x.dtype() != DType::boolean || is_owed_itself(x);
           });
  // A device's kernel works in a single float type.
  const std::optional<DType> working = working_type(inputs);
  return Backend::of(device).most_fused_arguments() > 0 && working &&
         (dtype == DType::boolean || dtype == working);
}

Tensor mapped(const Term& term, std::span<const Tensor> inputs, DType dtype) {
  const Shape shape = shape_of_all(inputs);
  const Squeezed squeezed(shape);
  const Device device = primitives::Operands(inputs).device();
  if (device == Device::cpu())
    pool::require_room(static_cast<double>(shape.numel()) * double(item_size(dtype)), "");
  const NodePointer node = make_node(squeezed.shape, dtype, device);
  node->working = working_type(inputs).value_or(is_floating(dtype) ? dtype : DType::f32);
  node->flushes_denormals = FlushDenormals::active();
  node->op = default_name;
  node->term = term;
  node->cost = cost_of(term.node());
  node->inputs.reserve(inputs.size());
  for (const Tensor& x : inputs) {
    const bool stays = x.device() == device && (device == Device::cpu() || !is_pending(x) ||
                                                shown_by(x).node->working == node->working);
    connect(*node, stays ? x : moved(x, device), squeezed, shape.size());
  }
  Tensor result = pending_tensor({node, squeezed.to_full}, shape);
  add_to_backlog(node);
  return result;
}

Tensor converted(const Tensor& x, DType dtype) {
  if (array_of(x).is_on_cpu() && is_small(x.numel())) return detail::converted(x, dtype);
  std::array all{x};
  return over_examples(all, [&] {
    return defers(all, dtype) ? mapped(Term::input(0), all, dtype)
                              : detail::converted(all[0], dtype);
  });
}

Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) {
  if (!is_owed_itself(x) || !is_floating(x.dtype()) || is_suspended) return {};
  const Squeezed before(x.shape()), after(shape);
  if (before.shape == after.shape) return reshaped(x, shape);
  const NodePointer node = make_node(before.shape, x.dtype(), x.device());
  node->working = x.dtype();
  node->flushes_denormals = FlushDenormals::active();
  node->reducer = reducer;
  connect(*node, x, before, x.rank());
  Places places;
  places.fill(nowhere);
  for (Size axis = 0, kept = 0; axis < before.shape.size(); ++axis) {
    node->reduced[axis] = axes[before.to_full[axis]];
    if (!node->reduced[axis]) places[axis] = after.to_full[kept++];
  }
  Tensor result = pending_tensor({node, places}, shape);
  add_to_backlog(node);
  return result;
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  if (!is_owed_itself(x)) return {};
  if (x.shape() == shape) return value_of(x);
  const Squeezed before(x.shape()), after(shape);
  if (before.shape != after.shape) return {};
  return with_places(x, shape, [&](Size axis) { return after.to_full[before.from_full[axis]]; });
}

Tensor expanded(const Tensor& x, const Shape& shape) {
  if (!is_owed_itself(x) || shape.numel() == 0) return {};
  return with_places(x, shape, [&](Size axis) { return axis + shape.size() - x.rank(); });
}

Tensor permuted(const Tensor& x, const Axes& order) {
  if (!is_owed_itself(x)) return {};
  Shape shape = order;
  for (Size axis = 0; axis < order.size(); ++axis) shape[axis] = x.size(order[axis]);
  return with_places(x, shape, [inverse = inverse_of(order)](Size axis) { return inverse[axis]; });
}

Tensor transposed(const Tensor& x, Size first, Size second) {
  Axes order = axes_but(x.rank(), {});
  if (first != second) std::swap(order[first], order[second]);
  return permuted(x, order);
}

void compute(std::span<Tensor* const> tensors) {
  Nodes owed;
  for (const Tensor* x : tensors) {
    if (!x->defined() || array_of(*x).is_on_cpu()) continue;
    if (const Tensor all = all_examples(*x); is_owed_itself(all))
      owed.push_back(shown_by(all).node);
  }
  if (!owed.empty()) compute_nodes(std::move(owed));
  for (Tensor* x : tensors) {
    if (!is_pending(*x)) continue;
    TensorAccess::set_value(*x, seen_as(*shown_by(*x).node, shown_by(*x).places, x->shape()));
  }
}

Tensor computed(const Tensor& x) {
  Tensor value = value_of(x);
  compute(std::array{&value});
  return value;
}

void hasten(const Tensor& x) {
  if (const Tensor all = all_examples(x); is_owed_itself(all)) make_urgent(shown_by(all).node);
}

void name(const Tensor& x, const char* op) {
  if (const Batch* batch = batch_in(x)) return name(batch->inner, op);
  if (!is_owed_itself(x)) return;
  const std::lock_guard lock(graph_mutex);
  name_unnamed(*shown_by(x).node, op);
}

}  // namespace spool::detail::fusion
