#pragma once

#include <exception>
#include <memory>

#include <spool/autograd/needs.hpp>
#include <spool/autograd/tape/closure.hpp>
#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/primitives/levels.hpp>

namespace spool::detail {

class Subgraph;

struct Joint {
  JointBackward backward;
  bool keeps_results = false;
  /// As for an `Edge`.
  bool captures_result = false;
  /// May be empty.
  JointTangent tangent = {};
  /// Even if the op is spool's own.
  bool runs_users_code = false;
  /// For `tangent`: the shapes of the inputs.
  Tensors inputs = {};
  /// For `backward`: the results or, unless it keeps those, their shapes.
  Tensors results = {};
  Size input_count = 0;

  /// Of the results.
  Levels levels = {};
  /// The inputs that are Parameters' values, for a backward function that runs their module.
  Tensors parameters = {};
  /// Takes the place of `backward`.
  std::shared_ptr<const Subgraph> subgraph = {};
};

/// The derivative of an entry's result along the direction of one `TangentLevel`.
struct Tangent {
  std::uint64_t level = 0;
  /// Which of a joint op's results.
  std::int32_t output = 0;
  /// Undefined if it is zero.
  Tensor value;
  /// In place of the value: why an op on the way here gave none.
  std::exception_ptr failure;
  pool::Owner<Tangent> next;
};

/// One entry of the tape, in a pooled block that goes on with its result's sizes, its edges,
/// their closures, and its result's levels of `vmap`. The tape is no container: it is the entries
/// that tensors keep alive, in the order of their numbers.
struct Entry : Link {
  /// A joint op is one `joint` entry, and above it an `output` entry for each result.
  /// A `carrier` was an op, but now only holds tangents, and leads nowhere.
  enum class Kind : std::uint8_t { leaf, parameter, op, joint, output, carrier };

  /// The caller connects the `edges` at once.
  static Shared<Link> make(Kind kind, const OpName& op, const Shape& shape, DType dtype,
                           Device device, std::int32_t edges = 0, std::size_t closure_bytes = 0);
  /// Makes an entry for `value`, which then owns it.
  static Entry& attach(Tensor& value, Kind kind, const OpName& op, std::int32_t edges = 0,
                       std::size_t closure_bytes = 0);

  bool is_op() const { return kind == Kind::op || kind == Kind::joint; }
  bool is_leaf() const { return kind == Kind::leaf || kind == Kind::parameter; }
  std::size_t result_count() const { return joint ? joint->results.size() : 1; }

  std::span<const Size> sizes() const { return {reinterpret_cast<const Size*>(this + 1), rank}; }
  Shape shape() const;
  /// The rank stays the same.
  void set_sizes(const Shape& shape) {
    auto* own = reinterpret_cast<Size*>(this + 1);
    for (Size axis = 0; axis < Shape::max_rank && axis < rank; ++axis)
      own[axis] = shape.begin()[axis];
  }
  std::span<const Level> levels() const {
    const std::byte* end = reinterpret_cast<const std::byte*>(this) + bytes;
    return {reinterpret_cast<const Level*>(end) - level_count, level_count};
  }
  /// Whether `array` has the dtype, the device and the shape of this entry's result, and neither is
  /// batched.
  bool matches(const Array& array) const {
    if (array.dtype != dtype || array.shape.size() != rank || array.device() != device ||
        level_count != 0 || array.is_batched())
      return false;
    for (Size axis = 0; axis < rank; ++axis) {
      if (array.shape.begin()[axis] != sizes()[axis]) return false;
    }
    return true;
  }

  std::span<Edge> edges() {
    return {reinterpret_cast<Edge*>(reinterpret_cast<Size*>(this + 1) + rank),
            static_cast<std::size_t>(edge_count)};
  }

  /// Links `values` to this joint op, as its outputs.
  Tensors as_outputs(Tensors values);

  /// It keeps its edges until it is released.
  void become_carrier();

  /// Returns whether it already was. Of two threads that sweep it at once, only one gets false.
  bool mark_swept() {
    if (!has_one_owner()) return swept.exchange(true);
    const bool was_swept = swept.load(std::memory_order_relaxed);
    swept.store(true, std::memory_order_relaxed);
    return was_swept;
  }

  /// Drops the edges, the closures and the saved results.
  void release() noexcept {
    for (Edge& edge : edges()) {
      if (edge.has_captures) edge.closure->~Closure();
      if (edge.owns_target) const Shared<Link> dropped(edge.target);
    }
    edge_count = 0;
    result = {};
    joint.reset();
  }

  Kind kind;
  /// Of its gradient, which is never narrow.
  DType dtype;
  std::atomic<bool> swept{false};
  std::uint8_t rank : 4, level_count : 4 = 0;
  std::int32_t edge_count;
  std::uint32_t bytes;
  /// Above the numbers of all its inputs.
  std::uint64_t number;
  Device device;
  /// Kept only if a closure takes it.
  Shared<Array> result;
  std::unique_ptr<Joint> joint;
  pool::Owner<Tangent> tangents;
  union {
    Entry* next_to_destroy = nullptr;
    /// A parameter's, to compare with: it may have been freed.
    const Array* present_value;
  };
  OpName op;

 private:
  static Entry& attach_batched(Tensor& value, Kind kind, const OpName& op, std::int32_t edges,
                               std::size_t closure_bytes);

  Entry(Kind its_kind, DType type, std::uint8_t axes, std::int32_t edges, std::uint32_t size,
        std::uint64_t its_number, Device its_device, const OpName& name)
      : kind(its_kind),
        dtype(type),
        rank(axes),
        edge_count(edges),
        bytes(size),
        number(its_number),
        device(its_device),
        op(name) {}
};

/// `tape::size` is their difference. The second counts the entries that were destroyed, and those
/// that are no ops.
extern constinit std::atomic<std::uint64_t> entries_made, entries_discounted;

inline Shared<Link> Entry::make(Kind kind, const OpName& op, const Shape& shape, DType dtype,
                                Device device, std::int32_t edges, std::size_t closure_bytes) {
  const auto rank = static_cast<std::uint8_t>(shape.size());
  const auto bytes = static_cast<std::uint32_t>(sizeof(Entry) + rank * sizeof(Size) +
                                                edges * sizeof(Edge) + closure_bytes);
  std::byte* block = pool::allocate(bytes);
  const std::uint64_t number = entries_made.fetch_add(1, std::memory_order_relaxed);
  auto* entry = new (block) Entry(kind, widened(dtype), rank, edges, bytes, number, device, op);
  entry->set_sizes(shape);
  if (!entry->is_op()) entries_discounted.fetch_add(1, std::memory_order_release);
  return Shared<Link>(entry);
}

inline void Entry::become_carrier() {
  if (is_op()) entries_discounted.fetch_add(1, std::memory_order_release);
  kind = Kind::carrier;
}

inline Entry* entry_of(const Shared<Link>& link) { return static_cast<Entry*>(link.get()); }
inline Entry* entry_of(const Tensor& x) { return static_cast<Entry*>(TensorAccess::link(x)); }
inline void connect(Edge& edge, Entry& input, std::int32_t position) {
  Shared<Link>::join(&input).release();
  edge = {&input, nullptr, position, false, true, false, false};
}

inline Entry& Entry::attach(Tensor& value, Kind kind, const OpName& op, std::int32_t edges,
                            std::size_t closure_bytes) {
  if (array_of(value).is_batched()) [[unlikely]]
    return attach_batched(value, kind, op, edges, closure_bytes);
  TensorAccess::set_link(
      value, make(kind, op, value.shape(), value.dtype(), value.device(), edges, closure_bytes));
  return *entry_of(value);
}

inline Tensor linked(Tensor value, Entry& entry) {
  TensorAccess::set_link(value, Shared<Link>::join(&entry));
  return value;
}

inline pool::Vector<const Tensor*> pointers_to(TensorList tensors) {
  pool::Vector<const Tensor*> pointers;
  pointers.reserve(tensors.size());
  for (const Tensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

/// The op, and which of its results, that a tensor's entry stands for.
std::pair<const Entry*, std::size_t> source_of(Entry& entry);

/// Zeros that take no memory, on the CPU.
Tensor placeholder(const Shape& shape, DType dtype);

/// A tensor that is tracked as `entry`'s result is, but does not keep that alive.
Tensor stand_in_for(Entry& entry);

/// Puts a joint op on the tape, if any input is tracked, and returns `values` as its outputs.
Tensors record_joint(const OpName& op, Tensors values, TensorList inputs, Joint joint);

/// Every entry made from now on has at least this number.
std::uint64_t next_entry_number();

/// The entries behind `outputs`, oldest first. It does not look behind those numbered below
/// `first`.
std::vector<Entry*> entries_behind(TensorList outputs, std::uint64_t first = 0);
/// The same, but it does not look behind those that are ends.
std::vector<Entry*> entries_behind(TensorList outputs, FunctionRef<bool(const Entry&)> is_end);

}  // namespace spool::detail
