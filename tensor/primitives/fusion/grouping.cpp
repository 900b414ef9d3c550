// Chooses what each pass computes, and what it keeps.

#include <algorithm>

#include <spool/tensor/kernels/fused/tiling.hpp>
#include <spool/tensor/primitives/fusion/group.hpp>

namespace spool::detail::fusion {
namespace {

constexpr std::size_t most_members = 600;
/// In bytes. A broadcast of small leaves that is larger than this is not stored to save time.
constexpr Size largest_spread = Size{64} << 20;
constexpr int no_member = -1;

/// A root is a node that gets a value. Those between roots are worked out in each pass that needs
/// them.
class Grouping {
 public:
  explicit Grouping(const Nodes& wanted) : walk_(wanted), marks_(walk_.nodes.size()) {
    for (const NodePointer& node : wanted) {
      if (!node->is_computed()) mark_of(*node).is_root = true;
    }
    for (const NodePointer* node : walk_.nodes) find_roots_at(**node);
    // Small ones come first, so that the large ones that they hold up can go together.
    for (const NodePointer* node : walk_.nodes) {
      if (is_ready(**node) &&
          (seed_ == nullptr || (*node)->shape.numel() < (*seed_)->shape.numel()))
        seed_ = node;
    }
  }

  /// The root that this pass is for; null if there is nothing to do.
  const NodePointer* seed() const { return seed_; }

  /// The seed and, unless it is to be `alone`, all the roots of its shape that can go with it.
  Group group(bool alone) {
    const Node& first = **seed_;
    join(*seed_);
    for (const NodePointer* node : walk_.nodes) {
      if (is_ready(**node) && node != seed_ && !alone && members_.size() < most_members &&
          goes_with(first, **node))
        join(*node);
    }
    Group result{first.device, kernels::fused::Program(first.shape)};
    for (const Member& member : members_) {
      if (member.earlier == no_member) count_uses(**member.node);
    }
    for (Member& member : members_) lower(member, alone, result);
    return result;
  }

 private:
  struct Mark {
    bool is_root = false;
    bool needs_reduction = false;
    /// Every root that it needs is in this pass.
    bool is_within_reach = false;
    /// As a root.
    bool has_joined = false;
    /// Its latest.
    int member = no_member;
    /// By the nodes of this pass, and by all that are to be computed now.
    long uses = 0, all_uses = 0;
  };

  /// A node, with its axes laid along those of the pass. One node may be there in several ways.
  struct Member {
    const NodePointer* node;
    Places places;
    /// The same node's previous member.
    int earlier = no_member;
    pool::Vector<int> inputs{};
    kernels::fused::Id value = 0;
    bool is_kept = false;
    /// The latest member to have counted this one's cost.
    const Member* counted_for = nullptr;
  };

  Mark& mark_of(const Node& node) { return marks_[node.position]; }

  void find_roots_at(const Node& node) {
    Mark& mark = mark_of(node);
    mark.needs_reduction = node.reducer.has_value();
    mark.is_root |= mark.needs_reduction || (node.deserves_a_pass && node.tensors > 0);
    for (const Input& input : node.inputs) {
      if (input.node->is_computed()) continue;
      Mark& below = mark_of(*input.node);
      ++below.all_uses;
      mark.needs_reduction |= below.needs_reduction;
      // It would otherwise be worked out again for each of its repeats.
      below.is_root |=
          !below.needs_reduction && input.node->shape.numel() <= node.shape.numel() / 8;
    }
  }

  /// Whether it is a root that could join now. It must be asked of each node in turn.
  bool is_ready(const Node& node) {
    Mark& mark = mark_of(node);
    mark.is_within_reach = std::ranges::all_of(node.inputs, [&](const Input& input) {
      if (input.node->is_computed()) return true;
      const Mark& below = mark_of(*input.node);
      return below.is_root ? below.has_joined : below.is_within_reach;
    });
    return mark.is_root && mark.is_within_reach;
  }

  /// A device's kernel gives results of one kind.
  static bool goes_with(const Node& first, const Node& other) {
    const auto kind = [](const Node& node) {
      return std::tie(node.dtype, node.working, node.reducer, node.reduced);
    };
    return other.shape == first.shape && other.device == first.device &&
           (first.device == Device::cpu() || kind(other) == kind(first));
  }

  static Places in_order(const Node& node) {
    Places places;
    for (Size axis = 0; axis < Shape::max_rank; ++axis)
      places[axis] = axis < node.shape.size() ? static_cast<std::int8_t>(axis) : nowhere;
    return places;
  }

  void join(const NodePointer& root) {
    const std::size_t count = members_.size();
    const AxisSet whole = whole_;
    mark_of(*root).has_joined = member_for(root, in_order(*root)) != no_member;
    if (mark_of(*root).has_joined) return;
    whole_ = whole;
    for (; members_.size() > count; members_.pop_back()) {
      const Node& node = **members_.back().node;
      if (!node.is_computed()) mark_of(node).member = members_.back().earlier;
    }
  }

  /// A reduction can be used in its own pass if its result is broadcast back as it was reduced, and
  /// a tile can hold all that is reduced.
  int use_of_reduction(const Node& node, const Places& places) {
    for (Size axis = 0; axis < node.shape.size(); ++axis) {
      if (!node.reduced[axis] && places[axis] != axis) return no_member;
    }
    whole_ |= node.reduced;
    const bool fits =
        node.device == Device::cpu() && kernels::fused::fits_a_tile(node.shape, whole_);
    return fits ? mark_of(node).member : no_member;
  }

  int member_for(const NodePointer& node, const Places& places) {
    Member member{&node, places};
    if (!node->is_computed()) {
      Mark& mark = mark_of(*node);
      if (node->reducer && mark.has_joined) return use_of_reduction(*node, places);
      for (int known = mark.member; known != no_member; known = members_[known].earlier) {
        if (members_[known].places == places) return known;
      }
      for (const Input& input : node->inputs) {
        const Places composed = moved_places(input.places, [&](Size axis) { return places[axis]; });
        member.inputs.push_back(member_for(input.node, composed));
        if (member.inputs.back() == no_member) return no_member;
      }
      member.earlier = std::exchange(mark.member, static_cast<int>(members_.size()));
    }
    members_.push_back(std::move(member));
    return static_cast<int>(members_.size() - 1);
  }

  void count_uses(const Node& node) {
    for (const Input& input : node.inputs) {
      if (!input.node->is_computed()) ++mark_of(*input.node).uses;
    }
  }

  /// What it would take to work a member out again.
  struct Cost {
    Size work = 0, reads = 0;
  };

  void add_cost(Member& member, const Member& asker, Cost& cost) {
    if (std::exchange(member.counted_for, &asker) == &asker) return;
    const Node& node = **member.node;
    const Size numel = node.is_computed() ? array_of(node.value).owner().numel : node.shape.numel();
    if (node.reducer && !node.is_computed()) return;
    if (numel < (*asker.node)->shape.numel() / 4) return;
    if (node.is_computed() || member.is_kept) {
      ++cost.reads;
      return;
    }
    cost.work += node.cost;
    for (const int input : member.inputs) add_cost(members_[input], asker, cost);
  }

  /// Whether to store a member that is not a root. Its holders may be a temporary, or a tape that
  /// is never swept, so at first it must be dear.
  bool is_worth_keeping(Member& member) {
    Node& node = **member.node;
    if (member.earlier != no_member || member.node->use_count() <= mark_of(node).uses) return false;
    Cost cost;
    add_cost(member, member, cost);
    const int earlier_passes = node.passes++;
    const bool is_dear = cost.work >= cost_of_function || cost.reads > 1;
    // What is far larger than its leaves, or does not lie along this pass, waits to be used again.
    if (cost.reads == 0 || member.places != in_order(node) || !goes_with(**seed_, node)) {
      node.deserves_a_pass =
          earlier_passes > 0 && is_dear && (cost.reads > 0 || node.bytes() <= largest_spread);
      return false;
    }
    const bool is_needed_soon = mark_of(node).all_uses > mark_of(node).uses;
    return earlier_passes > 0 || is_needed_soon ? is_dear : cost.work >= 3 * cost_of_function;
  }

  void lower(Member& member, bool alone, Group& group) {
    kernels::fused::Program& program = group.program;
    const Node& node = **member.node;
    if (node.is_computed()) {
      member.value = program.leaf(seen_as(node, member.places, program.shape()));
      return;
    }
    pool::Vector<kernels::fused::Id> inputs;
    for (const int input : member.inputs) inputs.push_back(members_[input].value);
    if (node.reducer) {
      member.value =
          program.reduction(*node.reducer, inputs[0], node.reduced, node.flushes_denormals);
    } else {
      const auto id =
          program.formula(node.term.value(), inputs, node.working, node.flushes_denormals);
      member.value = node.dtype == DType::boolean
                         ? program.mask(id, node.working)
                         : program.converted(id, node.dtype, node.flushes_denormals);
    }
    if (const char* op = node.op) group.names.push_back(op);
    member.is_kept = mark_of(node).is_root ? member.places == in_order(node)
                                           : !alone && is_worth_keeping(member);
    if (!member.is_kept) return;
    program.add_output(member.value);
    group.outputs.push_back(*member.node);
  }

  Walk walk_;
  pool::Vector<Mark> marks_;
  const NodePointer* seed_ = nullptr;
  pool::Vector<Member> members_;
  /// The axes that each tile must hold all of.
  AxisSet whole_;
};

}  // namespace

std::optional<Group> next_group(Nodes& wanted) {
  const std::lock_guard lock(graph_mutex);
  // What a device cannot take at once is tried again without company, and then without its inputs.
  for (bool alone = false;; alone = !alone) {
    Grouping grouping(wanted);
    if (grouping.seed() == nullptr) return {};
    Group group = grouping.group(alone);
    if (group.fits_device()) return group;
    if (!alone) continue;
    const NodePointer seed = *grouping.seed();
    const std::size_t count = wanted.size();
    for (const Input& input : seed->inputs) {
      if (!input.node->is_computed()) wanted.push_back(input.node);
    }
    if (wanted.size() == count) return group;
  }
}

}  // namespace spool::detail::fusion
