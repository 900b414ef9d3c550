#pragma once

#include <spool/tensor/primitives/routing.hpp>

/// The two primitives whose operands come in a struct.
namespace spool::detail::primitives {

Attended attend(const Attention& attention);
AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                   const Tensor& dy, bool wants_mask);

}  // namespace spool::detail::primitives
