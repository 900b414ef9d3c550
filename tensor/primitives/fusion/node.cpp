#include <spool/tensor/layout/views.hpp>
#include <spool/tensor/primitives/fusion/node.hpp>

namespace spool::detail::fusion {

constinit std::mutex graph_mutex;

Walk::Walk(std::span<const NodePointer> ends) {
  static constinit std::uint64_t walks = 0;
  number_ = ++walks;
  for (const NodePointer& end : ends) visit(end);
}

void Walk::visit(const NodePointer& node) {
  if (node->is_computed() || std::exchange(node->walk, number_) == number_) return;
  for (const Input& input : node->inputs) visit(input.node);
  node->position = nodes.size();
  nodes.push_back(&node);
}

Tensor seen_as(const Node& node, const Places& places, const Shape& shape) {
  const Strides own = layout::strides_of(node.value);
  Strides strides = shape;
  for (Size axis = 0; axis < shape.size(); ++axis) strides[axis] = 0;
  for (Size axis = 0; axis < own.size(); ++axis) {
    if (places[axis] != nowhere) strides[places[axis]] = own[axis];
  }
  if (shape == node.value.shape() && strides == own) return node.value;
  return layout::view(node.value, shape, strides);
}

}  // namespace spool::detail::fusion
