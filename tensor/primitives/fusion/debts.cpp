#include <algorithm>

#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/primitives/fusion/debts.hpp>

namespace spool::detail::fusion {
namespace {

/// These bound the depth of recursion, and the time that planning takes.
constexpr Size most_reach = 256;
constexpr std::size_t most_reductions = 64;
constexpr Size mebibyte = Size{1} << 20;

using Owed = pool::Vector<std::weak_ptr<Node>>;

/// Forgets the nodes that are gone or have values, and returns the others.
Nodes still_owed(Owed& owed) {
  Nodes nodes;
  std::erase_if(owed, [&](const std::weak_ptr<Node>& each) {
    NodePointer node = each.lock();
    if (!node || node->is_computed()) return true;
    nodes.push_back(std::move(node));
    return false;
  });
  return nodes;
}

constinit thread_local bool has_closed_books = false;

struct Debts {
  ~Debts() { has_closed_books = true; }

  Owed all, reductions, urgent;
  /// Since the last audit: how many nodes it left, and the bytes of the values that new ones hold.
  Size audited = 0, new_bytes = 0;
};

/// Null once the thread has begun to end.
Debts* debts() {
  if (has_closed_books) return nullptr;
  static thread_local Debts own;
  return &own;
}

Size bytes_held_by(const Tensor& x) { return array_of(x).owner().numel * item_size(x.dtype()); }

/// Whether nodes keep much more memory alive than their results would take. Of the values that they
/// hold, some are held by others too, so they get a few for nothing.
bool hold_too_much(const Nodes& nodes) {
  pool::Vector<const Array*> held;
  Size excess = 0, largest = 0;
  const std::lock_guard lock(graph_mutex);
  for (const NodePointer& node : nodes) {
    if (node->tensors > 0 && !node->reducer) excess -= node->shape.numel() * item_size(node->dtype);
    for (const Input& input : node->inputs) {
      if (input.node->is_computed()) held.push_back(&array_of(input.node->value).owner());
    }
  }
  std::ranges::sort(held);
  held.erase(std::unique(held.begin(), held.end()), held.end());
  for (const Array* array : held) {
    excess += array->numel * item_size(array->dtype);
    largest = std::max(largest, array->numel * item_size(array->dtype));
  }
  return excess > std::clamp(96 * mebibyte, 4 * largest, 12 * largest);
}

/// Its cost is in proportion to what has been put off since the last one.
void audit_if_due(Debts& own) {
  if (std::ssize(own.all) < 2 * own.audited + 64 &&
      own.new_bytes < 16 * mebibyte + own.audited * mebibyte / 16)
    return;
  own.new_bytes = 0;
  const bool is_over = hold_too_much(still_owed(own.all));
  own.audited = std::ssize(own.all);
  if (is_over) compute_all();
}

bool reaches_too_far(const NodePointer& node) {
  const std::lock_guard lock(graph_mutex);
  node->reach = std::ssize(Walk({&node, 1}).nodes);
  return node->reach > most_reach * 3 / 4;
}

pool::Vector<Tensor> results_of(const Group& group) try {
  const auto ops = [&] { return group.ops(); };
  if (witness != nullptr) witness(false, ops);
  pool::Vector<Tensor> results = group.run();
  if (witness != nullptr) witness(true, ops);
  return results;
} catch (const Error& error) {
  throw own_error(printable("computing " + group.ops() + ": " + message_of(error)), &error);
}

}  // namespace

void incur(const NodePointer& node) {
  Debts* own = debts();
  if (own == nullptr) return pay({node});
  node->reach = 1;
  // Nobody else knows this node yet, so its inputs are safe to read.
  for (const Input& input : node->inputs) {
    if (input.node->is_computed()) {
      own->new_bytes += bytes_held_by(input.node->value);
    } else {
      node->reach += input.node->reach;
    }
  }
  own->all.push_back(node);
  if (node->reducer) own->reductions.push_back(node);
  if (own->reductions.size() > most_reductions &&
      still_owed(own->reductions).size() > most_reductions)
    pay({});
  if (node->reach > most_reach && reaches_too_far(node)) {
    pay({});
    if (reaches_too_far(node)) pay({node});
  }
  audit_if_due(*own);
}

void make_urgent(const NodePointer& node) {
  if (Debts* own = debts()) own->urgent.push_back(node);
}

void pay(Nodes wanted) {
  if (Debts* own = debts()) {
    for (NodePointer& node : still_owed(own->reductions)) wanted.push_back(std::move(node));
    for (NodePointer& node : still_owed(own->urgent)) {
      if (node->tensors > 0) wanted.push_back(std::move(node));
    }
    own->urgent.clear();
  }
  while (const std::optional<Group> group = next_group(wanted)) {
    pool::Vector<Tensor> results = results_of(*group);
    const std::lock_guard lock(graph_mutex);
    for (std::size_t k = 0; const NodePointer& node : group->outputs) {
      Tensor& result = results[k++];
      if (node->is_computed()) continue;
      node->value = std::move(result);
      node->has_value.store(true, std::memory_order_release);
      node->inputs.clear();
      node->term.reset();
    }
  }
}

void compute_all() {
  Debts* own = debts();
  if (own == nullptr) return;
  Nodes ends = still_owed(own->all);
  pool::Vector<const Node*> inner;
  {
    const std::lock_guard lock(graph_mutex);
    for (const NodePointer& node : ends) {
      for (const Input& input : node->inputs) inner.push_back(input.node.get());
    }
  }
  // Those are computed on the way to the others, and kept if that pays.
  std::ranges::sort(inner);
  std::erase_if(
      ends, [&](const NodePointer& node) { return std::ranges::binary_search(inner, node.get()); });
  pay(std::move(ends));
}

}  // namespace spool::detail::fusion
