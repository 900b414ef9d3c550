#pragma once

#include <spool/autograd/tape/entry.hpp>

/// From the tangents of one op's inputs to those of its results. `dxs` has a tangent for each edge,
/// and `dys` one for each result; an undefined one is zero. The caller sets a `SweepMode`.
namespace spool::detail {

/// By the op's tangent rules or, where it has none, by `push_by_transposing`.
void push_forward(Entry& op, std::span<const Tensor> dxs, std::span<Tensor> dys);

/// A backward function is linear in `dy`, so its own backward is the tangent rule. Throws if that
/// of a user's op proves not to be linear.
void push_by_transposing(Entry& op, std::span<const Tensor> dxs, std::span<Tensor> dys);

}  // namespace spool::detail
