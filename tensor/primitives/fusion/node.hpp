#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/primitives/fusion/pending.hpp>

/// The graph of what has been put off.
namespace spool::detail::fusion {

/// For each axis of a node, the axis that it is to whoever uses the node, or `nowhere`.
using Places = std::array<std::int8_t, Shape::max_rank>;
inline constexpr std::int8_t nowhere = -1;

/// `new_place` of each of `places`, but for those that are nowhere.
Places moved_places(Places places, const auto& new_place) {
  for (std::int8_t& place : places)
    place = place == nowhere ? nowhere : static_cast<std::int8_t>(new_place(place));
  return places;
}

struct Node;
using NodePointer = std::shared_ptr<Node>;
using Nodes = pool::Vector<NodePointer>;

struct Input {
  NodePointer node;
  Places places;
};

/// A formula of its inputs, a reduction of its one input, or a value. The first two become values.
struct Node {
  explicit Node(Tensor x) : value(std::move(x)), has_value(true) {}
  Node(const Shape& sizes, DType type, Device place) : shape(sizes), dtype(type), device(place) {}

  bool is_computed() const { return has_value.load(std::memory_order_acquire); }

  /// Of its value.
  Size bytes() const { return collapsed(shape, reduced).numel() * item_size(dtype); }

  /// What it runs over, less the axes of size 1.
  Shape shape;
  DType dtype = DType::f32;
  /// The float type in which it is worked out.
  DType working = DType::f32;
  Device device = Device::cpu();
  /// As its thread did at the call.
  bool flushes_denormals = false;
  std::optional<Reducer> reducer;
  AxisSet reduced;
  /// Of its formula, in additions.
  Size cost = 1;
  /// At least as many as there are nodes to compute before it has a value.
  std::atomic<Size> reach = 0;
  /// How many pending tensors show it.
  std::atomic<int> tensors = 0;
  /// The number of the latest thread's backlog to hold it.
  std::atomic<std::uint64_t> backlog = 0;

  // These change under `graph_mutex`.
  const char* op = nullptr;
  std::optional<Term> term;
  pool::Vector<Input> inputs;
  /// Of `shape`, but with 1 for each reduced axis.
  Tensor value;
  std::atomic<bool> has_value = false;
  /// How often it has been worked out on the way to something else, and not kept.
  int passes = 0;
  /// It has been so too often, and is to get a value before its next use.
  bool deserves_a_pass = false;
  /// The latest `Walk` to meet it, and its position there.
  std::uint64_t walk = 0;
  std::size_t position = 0;
};

/// It is held to plan a pass and to publish its results, but not to run it. So two threads may work
/// out one node at once, and then both use the result of the first.
extern constinit std::mutex graph_mutex;

/// The nodes without a value that some others need, each after its inputs. It needs the mutex.
class Walk {
 public:
  explicit Walk(std::span<const NodePointer> ends);

  pool::Vector<const NodePointer*> nodes;

 private:
  void visit(const NodePointer& node);

  std::uint64_t number_;
};

/// What a pending tensor holds in place of elements.
struct Pending final : Storage {
  explicit Pending(Input shown)
      : Storage(shown.node->device, Kind::pending), input(std::move(shown)) {
    ++input.node->tensors;
  }
  ~Pending() override { --input.node->tensors; }
  static void* operator new(std::size_t /*bytes*/) {
    return pool::Allocator<Pending>().allocate(1);
  }
  static void operator delete(void* block) {
    pool::Allocator<Pending>().deallocate(static_cast<Pending*>(block), 1);
  }

  Input input;
};

/// The value of a computed node, as its user of that `shape` sees it.
Tensor seen_as(const Node& node, const Places& places, const Shape& shape);

}  // namespace spool::detail::fusion
