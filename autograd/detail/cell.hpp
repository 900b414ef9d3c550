#pragma once

#include <unordered_map>

#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/parameter.hpp>

namespace spool::detail {

/// The state behind a Parameter, a Buffer or a Mode.
struct Cell {
  /// Undefined while pending or awaiting a load, and untracked while frozen.
  Tensor value;
  Shape shape;
  DType dtype;
  Initializer initializer;
  /// A parameter's identity in `Gradients`, which outlasts its values. Null in a buffer.
  Shared<Link> leaf = {};
  bool frozen = false;
  /// Its value is somebody's tensor, put there by `with_parameters`, and it has no leaf.
  bool substituted = false;
  /// How many more paths than one may lead here.
  Size ties = 0;
  /// A default bias is scaled by the fan-in of this weight, which may be inferred later.
  std::shared_ptr<Cell> scaled_like = {};

  /// What `tie` put in its place.
  std::shared_ptr<Cell> successor = {};

  /// It has its shape, but its initializer was skipped.
  bool awaits_load = false;

  /// The entries numbered below this saw another value.
  std::uint64_t changed_at = 0;

  /// `value` or, for code that a backward function runs, what that was when its op was recorded.
  Tensor seen() const { return recorder.revisit == nullptr || !leaf ? value : value_in_forward(); }
  Tensor value_in_forward() const;

  /// Whether its shape is still to be inferred.
  bool pending() const { return !value.defined() && !awaits_load; }
  /// Why there is no value and what to do, as the end of a sentence about the cell.
  std::string lack() const;
  /// Gives it its first value, or leaves a parameter awaiting one under `nn::SkipInitializers`.
  void start();

  /// `scaled_like`, or what has taken its place.
  const Cell* scale_source() const;
  bool trainable() const { return leaf && !frozen; }

  /// A first value, which is not yet stored.
  Tensor draw(const Shape& sizes) const;
  /// `x` in the form that `store` takes: untracked, of the cell's dtype, and no view. It may share
  /// its elements, which an update then copies first.
  Tensor adopt(Tensor x) const;
  /// Takes a value, and with it a shape if the cell was pending.
  void store(Tensor x);
  /// Gives a parameter a new identity, as a copy of it needs.
  void renew_leaf();
  /// Whether a value of this shape may be stored.
  bool accepts(const Shape& sizes) const;
};

/// On this thread.
extern constinit thread_local bool skips_initializers;

struct CellAccess {
  std::shared_ptr<Cell>& operator()(const CellHandle& handle) const { return handle.cell_; }
};

/// A handle's cell, which spool's own visitors may also rebind.
inline constexpr CellAccess cell_of;

/// Throws the error for a parameter of this shape that is used before `nn::initialize`.
[[noreturn]] void refuse_pending(const Shape& shape);

/// As `[3, ?]`.
std::string describe_sizes(const Shape& shape);

/// The inputs of each output of a weight: all axes but the first.
Size fan_in(const Shape& shape);

/// While it lives, this thread's reads and writes of cells go through it. That lets a function run
/// again on the values that it first saw, or on others, whatever it has captured.
class Overlay {
 public:
  using Reading = std::pair<std::shared_ptr<Cell>, Tensor>;
  using Filter = Tensor (*)(const Tensor&);

  /// Changes nothing, and only notes the first reads.
  Overlay() = default;
  /// Serves `values`, and other cells through `filter`. Writes stay in the overlay.
  Overlay(std::span<const Reading> values, Filter filter);

  Tensor read(const std::shared_ptr<Cell>& cell);
  void write(const std::shared_ptr<Cell>& cell, Tensor value);

  /// The cells that it was not given, in the order of their first reads.
  const std::vector<Reading>& first_reads() const { return first_reads_; }

 private:
  Filter filter_ = nullptr;
  std::unordered_map<std::shared_ptr<Cell>, Tensor> values_;
  std::vector<Reading> first_reads_;
  Overlay* outer_ = recorder.overlay;
  Setting<Overlay*> installed_{recorder.overlay, this};
};

}  // namespace spool::detail
