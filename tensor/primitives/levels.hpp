#pragma once

#include <vector>

#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/tensor.hpp>

/// Tensors under `vmap`. Each shows one example's shape and its real device, and holds them all.
namespace spool::detail {

/// One call of `vmap`. A later one has a higher number.
struct Level {
  bool operator==(const Level& other) const { return number == other.number; }

  std::uint64_t number;
  Size size;
  bool shares_draws;
  /// It runs the primitives on tensors of this level.
  Backend* backend;
};

using Levels = std::vector<Level>;

struct Batch final : Storage {
  Batch(const Level& its_level, Tensor all)
      : Storage(all.device(), Kind::batch), level(its_level), inner(std::move(all)) {}

  Level level;
  /// `[examples, shape...]`, which may in turn be batched at earlier levels.
  Tensor inner;
  /// If they are rows of an identity matrix, the first of those. A product then only copies.
  std::optional<Size> first_unit;
};

/// Of its latest level; null if it has none.
inline const Batch* batch_in(const Tensor& x) {
  return x.defined() && array_of(x).is_batched() ? &static_cast<const Batch&>(array_of(x).storage())
                                                 : nullptr;
}

/// From the latest back.
Levels levels_of(const Tensor& x);
bool has_level(const Tensor& x, const Level& level);

/// Makes the first axis of `x` the examples of a level.
Tensor batched(const Tensor& x, const Level& level);
/// For each example, a vector that is 1 at `first` plus the example's number, and 0 elsewhere.
Tensor unit_vectors(const Level& level, Size first, Size length, DType dtype, Device device);
/// The reverse of `batched`. If `x` lacks the level, it is repeated.
Tensor stacked(const Tensor& x, const Level& level);
/// The same for an operand that broadcasts to `rank` axes. If it lacks the level, it stays as it
/// is.
Tensor stacked_to_broadcast(const Tensor& x, const Level& level, Size rank);

/// Takes all the levels off the operands of a pointwise op, in place, calls `map`, and puts them
/// back on its result.
Tensor over_examples(std::span<Tensor> operands, FunctionRef<Tensor()> map);

/// The same value for each example, unless `x` has the level already.
Tensor lifted_to(const Tensor& x, const Level& level);
/// With all of its levels as leading axes, for a question about every example at once.
Tensor all_examples(const Tensor& x);

/// The calls of `vmap` that this thread is inside, from the outermost.
extern constinit thread_local std::span<const Level> open_levels;

/// Changes those while it lives.
class OpenLevels {
 public:
  explicit OpenLevels(Levels levels)
      : levels_(std::move(levels)), outer_(std::exchange(open_levels, levels_)) {}
  OpenLevels(const OpenLevels&) = delete;
  OpenLevels& operator=(const OpenLevels&) = delete;
  ~OpenLevels() { open_levels = outer_; }

  static Levels now() { return {open_levels.begin(), open_levels.end()}; }
  static OpenLevels none() { return OpenLevels({}); }
  static OpenLevels with(const Level& level);
  static OpenLevels without(const Level& level);

 private:
  Levels levels_;
  std::span<const Level> outer_;
};

/// `draw(shape)` or, for the open levels that do not share their draws, one such for each example.
Tensor drawn_for_each(const Shape& shape, FunctionRef<Tensor(const Shape&)> draw);
/// `x` at all of those levels, for a draw that takes a tensor.
Tensor lifted_for_draws(Tensor x);

}  // namespace spool::detail
