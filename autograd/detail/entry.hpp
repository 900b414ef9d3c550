#pragma once

#include <memory>

#include <spool/autograd/record.hpp>
#include <spool/tensor/detail/pool.hpp>

namespace spool::detail {

struct Edge {
  Shared<Link> link;
  /// Null in a joint op, and in its outputs.
  Closure* closure;
  /// Which of the op's inputs this is, or which of a joint op's outputs.
  std::int32_t position;

  Entry& input() const;
};

struct Joint {
  JointBackward backward;
  Tensors results;
  Size input_count;
  bool may_omit;
};

/// One entry of the tape, in a pooled block that goes on with its edges and their closures. The
/// tape is no container: it is the entries that tensors keep alive, in the order of their numbers.
struct Entry : Link {
  /// A joint op is one `joint` entry, and above it an `output` entry for each result.
  enum class Kind : std::uint8_t { leaf, parameter, op, joint, output };

  static Shared<Link> make(Kind kind, const OpName& op, const Shape& shape, DType dtype,
                           std::int32_t edges = 0, std::size_t closure_bytes = 0);
  /// Makes an entry for `value`, which then owns it.
  static Entry& attach(Tensor& value, Kind kind, const OpName& op, std::int32_t edges = 0,
                       std::size_t closure_bytes = 0);

  bool is_leaf() const { return kind == Kind::leaf || kind == Kind::parameter; }
  std::span<Edge> edges() {
    return {reinterpret_cast<Edge*>(this + 1), static_cast<std::size_t>(edge_count)};
  }

  void connect(Entry& input, std::int32_t position, Closure* closure = nullptr) {
    new (edges().data() + edge_count) Edge{Shared<Link>::join(&input), closure, position};
    ++edge_count;
  }

  /// Links `values` to this joint op, as its outputs.
  Tensors as_outputs(Tensors values);

  /// Returns whether it already was. Of two threads that sweep it at once, only one gets false.
  bool mark_swept() {
    if (!has_one_owner()) return swept.exchange(true);
    const bool was_swept = swept.load(std::memory_order_relaxed);
    swept.store(true, std::memory_order_relaxed);
    return was_swept;
  }

  /// Drops the edges, the closures and the saved results.
  void release() noexcept;

  Kind kind;
  DType dtype;
  std::atomic<bool> swept{false};
  std::int32_t edge_count = 0;
  std::uint32_t bytes;
  /// Above the numbers of all its inputs.
  std::uint64_t number;
  /// Kept only if a closure takes it.
  Shared<Array> result;
  std::unique_ptr<Joint> joint;
  Entry* next_to_destroy = nullptr;
  OpName op;
  Shape shape;
};

inline Entry* entry_of(const Shared<Link>& link) { return static_cast<Entry*>(link.get()); }
inline Entry* entry_of(const Tensor& x) { return static_cast<Entry*>(TensorAccess::link(x)); }
inline Entry& Edge::input() const { return *entry_of(link); }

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

/// Zeros that take no memory.
Tensor placeholder(const Shape& shape, DType dtype);

/// Every entry made from now on has at least this number.
std::uint64_t next_entry_number();
Size live_entry_count();

/// The entries behind `outputs`, oldest first. It does not look behind those numbered below
/// `first`.
std::vector<Entry*> entries_behind(TensorList outputs, std::uint64_t first = 0);

}  // namespace spool::detail
