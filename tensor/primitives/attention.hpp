#pragma once

#include <spool/tensor/kernels/attention.hpp>
#include <spool/tensor/primitives/routing.hpp>

/// Attention in memory that is linear in the length. Where that is declined, the op composes it.
namespace spool::detail::primitives {

using kernels::attend;
using kernels::attend_backward;
using kernels::Attended;
using kernels::Attention;

inline bool can_attend(const Attention& a) { return are_on_cpu(a.query, a.key, a.value, a.mask); }

}  // namespace spool::detail::primitives
