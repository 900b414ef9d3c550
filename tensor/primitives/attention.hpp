#pragma once

#include <spool/tensor/primitives/routing.hpp>

/// The two primitives that a backend may decline, and whose operands come in a struct.
namespace spool::detail::primitives {

std::optional<Attended> attend(const Attention& attention);
std::optional<AttentionGradients> attend_backward(const Attention& attention,
                                                  const Attended& attended, const Tensor& dy,
                                                  bool wants_mask);

}  // namespace spool::detail::primitives
