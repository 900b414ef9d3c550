#pragma once

#include <spool/autograd/tape/closure.hpp>

namespace spool::detail {

/// An op's backward function may read its inputs again. If some are borrowed, this puts a check
/// after each of its `results`: that their memory is still as it was.
void guard_loans(const OpName& op, std::span<Tensor> results, Inputs inputs);

}  // namespace spool::detail
