#pragma once

#include <spool/autograd/initializer.hpp>
#include <spool/autograd/parameters/identity.hpp>
#include <spool/tensor/detail/function_ref.hpp>

namespace spool::detail {

class Cell;

/// How a cell gets a first value.
struct Origin {
  Initializer initializer;
  /// A default bias is scaled by the fan-in of this weight, which may be inferred later.
  std::shared_ptr<Cell> scaled_like = {};

  /// `scaled_like`, or what has taken its place.
  const Cell* scale_source() const;
  Tensor draw(const Shape& shape, DType dtype) const;
};

/// What an optimizer knows a cell by. It outlives a cell that is tied to another.
struct CellName {};

/// What `nn::tie` has done to a cell.
struct Ties {
  /// How many more paths than one may lead to it.
  Size extra_paths = 0;
  /// What was put in its place.
  std::shared_ptr<Cell> successor = {};
  /// Its own, and then those of the cells whose place it has taken.
  std::vector<std::shared_ptr<CellName>> names = {std::make_shared<CellName>()};
};

/// The value behind a Parameter, a Buffer or a Mode. It keeps the form that it was given.
class Cell {
 public:
  /// It is pending until it is given a value, or started.
  Cell(const Shape& shape, DType dtype, Device device, Identity identity)
      : shape_(shape), dtype_(dtype), device_(device), identity_(std::move(identity)) {}

  /// One that holds somebody's tensor as it is, for `with_parameters`.
  std::shared_ptr<Cell> substitute(const Tensor& value) const;
  /// One with the same value, and an identity of its own.
  std::shared_ptr<Cell> clone() const;

  /// Undefined while pending or awaiting a load, and untracked while frozen.
  const Tensor& value() const { return value_; }
  /// That or, for code that a backward function runs, what it was when the op was recorded.
  Tensor seen() const { return identity_.as_seen(value_); }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Identity& identity() const { return identity_; }
  bool is_substitute() const { return is_substitute_; }

  /// Whether its shape is still to be inferred.
  bool pending() const { return !value_.defined() && !awaits_load_; }
  /// It has its shape, but its initializer was skipped.
  bool awaits_load() const { return awaits_load_; }
  /// Why there is no value and what to do, as the end of a sentence about the cell.
  std::string lack() const;

  /// Gives it its first value, or leaves a parameter awaiting one under `nn::SkipInitializers`.
  void start();
  /// Takes the value away, until a size that is unknown in `shape` is inferred.
  void make_pending(const Shape& shape);
  /// A first value, which is not yet stored.
  Tensor draw(const Shape& shape) const;

  /// Whether a value of this shape may be stored.
  bool accepts(const Shape& shape) const;
  /// `x` in the form that `store` takes: untracked, of the cell's dtype and device, and no view. It
  /// may share its elements, which an update then copies first.
  Tensor adopt(Tensor x) const;
  /// The dtype that `convert` would give it.
  DType dtype_for(DType wanted) const { return is_running_average ? widened(wanted) : wanted; }
  /// Takes a value, and with it a shape if the cell was pending.
  void store(Tensor x);
  /// Gradients of the old form are no longer its own.
  void convert(DType dtype, Device device);
  void set_frozen(bool frozen);

  /// For an update: the first may copy the value, after which the second takes no memory.
  void unshare();
  void overwrite(FunctionRef<void(Tensor&)> write);

  Origin origin;
  Ties ties;
  /// It moves by small steps, which 16 bits would round away.
  bool is_running_average = false;
  /// It is a Buffer that has been assigned to since the ranks of a job last agreed on it.
  bool has_diverged = false;

 private:
  friend struct Debugger;

  Tensor value_;
  Shape shape_;
  DType dtype_;
  Device device_;
  Identity identity_;
  bool awaits_load_ = false;
  bool is_substitute_ = false;
};

/// Whether ordinary numbers of one dtype may be beyond the range of another.
bool may_overflow(DType from, DType to);
/// Throws if a finite element of `x` would be infinite in `dtype`. `what` starts the message.
void require_in_range(std::string_view what, const Tensor& x, DType dtype);

/// On this thread.
extern constinit thread_local bool skips_initializers;

/// Throws the error for a parameter of this shape that is used before `nn::initialize`.
[[noreturn]] void refuse_pending(const Shape& shape);

/// As `[3, ?]`.
std::string describe_sizes(const Shape& shape);

/// The inputs of each output of a weight: all axes but the first.
Size fan_in(const Shape& shape);

}  // namespace spool::detail
