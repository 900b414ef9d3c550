#include <algorithm>

#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/primitives/fusion/backlog.hpp>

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

constinit thread_local bool has_thread_ended = false;

struct Backlog {
  ~Backlog() { has_thread_ended = true; }

  static inline constinit std::atomic<std::uint64_t> count = 0;
  std::uint64_t number = ++count;
  Owed all, reductions, urgent;
  /// Since the last audit: how many nodes it left, and the bytes of the values that new ones hold.
  Size audited = 0, new_bytes = 0;
};

/// Null once the thread has begun to end.
Backlog* backlog() {
  if (has_thread_ended) return nullptr;
  static thread_local Backlog own;
  return &own;
}

Size bytes_held_by(const Tensor& x) { return array_of(x).owner().numel * item_size(x.dtype()); }

/// What some nodes keep alive.
struct Holdings {
  explicit Holdings(const Nodes& nodes) {
    pool::Vector<const Array*> held;
    const std::lock_guard lock(graph_mutex);
    for (const NodePointer& node : nodes) {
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
    for (const NodePointer& node : nodes) {
      if (node->tensors > 0) excess -= std::min(node->bytes(), largest);
    }
  }

  /// Some of the values are held by others too, so the nodes get a few for nothing.
  bool are_too_many() const {
    return excess > std::clamp(96 * mebibyte, 4 * largest, 12 * largest);
  }

  /// In bytes: all that they hold beyond what their own values would take, and the largest value.
  Size excess = 0, largest = 0;
};

/// Computes those of `nodes` that no other one uses, and that are `wanted`. The rest are worked out
/// on the way, and kept if that pays.
void compute_ends(Nodes nodes, FunctionRef<bool(const Node&)> is_wanted) {
  pool::Vector<const Node*> inner;
  std::unique_lock lock(graph_mutex);
  for (const NodePointer& node : nodes) {
    for (const Input& input : node->inputs) inner.push_back(input.node.get());
  }
  std::ranges::sort(inner);
  std::erase_if(nodes, [&](const NodePointer& node) {
    return std::ranges::binary_search(inner, node.get()) || !is_wanted(*node);
  });
  lock.unlock();
  compute_nodes(std::move(nodes));
}

/// Its cost is in proportion to what has been put off since the last one.
void audit_if_due(Backlog& own) {
  if (std::ssize(own.all) < 2 * own.audited + 64 &&
      own.new_bytes < 16 * mebibyte + own.audited * mebibyte / 16)
    return;
  own.new_bytes = 0;
  Nodes nodes = still_owed(own.all);
  own.audited = std::ssize(nodes);
  if (const Holdings held(nodes); held.are_too_many())
    compute_ends(std::move(nodes),
                 [&](const Node& node) { return node.bytes() <= 4 * held.largest; });
}

/// Enters a node, which is new or else under the mutex.
void enter(Backlog& own, const NodePointer& node) {
  if (node->backlog.exchange(own.number) == own.number) return;
  own.all.push_back(node);
  for (const Input& input : node->inputs) {
    if (input.node->is_computed()) own.new_bytes += bytes_held_by(input.node->value);
  }
}

/// Takes over what another thread has put off, so that a chain is bounded wherever it goes.
void adopt(Backlog& own, const NodePointer& end) {
  const std::lock_guard lock(graph_mutex);
  const Walk walk({&end, 1});
  for (const NodePointer* node : walk.nodes) enter(own, *node);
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

void add_to_backlog(const NodePointer& node) {
  Backlog* own = backlog();
  if (own == nullptr) return compute_nodes({node});
  node->reach = 1;
  // Nobody else knows this node yet, so its inputs are safe to read.
  for (const Input& input : node->inputs) {
    if (input.node->is_computed()) continue;
    node->reach += input.node->reach;
    if (input.node->backlog != own->number) adopt(*own, input.node);
  }
  enter(*own, node);
  if (node->reducer) own->reductions.push_back(node);
  if (own->reductions.size() > most_reductions &&
      still_owed(own->reductions).size() > most_reductions)
    compute_nodes({});
  if (node->reach > most_reach && reaches_too_far(node)) {
    compute_nodes({});
    if (reaches_too_far(node)) compute_nodes({node});
  }
  audit_if_due(*own);
}

void make_urgent(const NodePointer& node) {
  if (Backlog* own = backlog()) own->urgent.push_back(node);
}

void compute_nodes(Nodes wanted) {
  if (Backlog* own = backlog()) {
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
  // One that a pass has already worked out and dropped is owed to nobody.
  if (Backlog* own = backlog())
    compute_ends(still_owed(own->all), [](const Node& node) { return node.passes == 0; });
}

}  // namespace spool::detail::fusion
