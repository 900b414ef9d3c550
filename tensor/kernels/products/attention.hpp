#pragma once

#include <spool/tensor/detail/vocabulary.hpp>
#include <spool/tensor/kernels/elements.hpp>

/// `dropout(softmax(query * keyᵀ + mask)) * value` a block at a time, which never holds all the
/// scores. The backward pass works each block's weights out again.
namespace spool::kernels {

using detail::Attended;
using detail::Attention;
using detail::AttentionGradients;

Attended attend(const Attention& attention);

AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                   const Tensor& dy, bool wants_mask);

}  // namespace spool::kernels
