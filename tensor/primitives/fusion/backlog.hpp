#pragma once

#include <spool/tensor/primitives/fusion/group.hpp>

/// What each thread has put off, and the limits on that.
namespace spool::detail::fusion {

/// Notes a new node. It computes that, or others, if the thread would otherwise owe too much.
void add_to_backlog(const NodePointer& node);

void make_urgent(const NodePointer& node);

/// Gives values to some nodes, to this thread's urgent ones, and to the reductions that it owes:
/// those are small, and are likely to need the same passes.
void compute_nodes(Nodes wanted);

}  // namespace spool::detail::fusion
