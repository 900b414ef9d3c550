#pragma once

#include <spool/tensor/detail/term.hpp>
#include <spool/tensor/kernels/elements.hpp>

/// Many pointwise ops and reductions in one pass over memory. A `Program` says what to compute,
/// a `Tiling` cuts it into parts that fit the cache, and a `Plan` lists the loops for one such
/// part.
namespace spool::kernels::fused {

using detail::Term;
using detail::pool::Vector;
using Operation = Term::Operation;

/// The position of a value in its list.
using Id = std::int32_t;

/// A quantity that has an element for each point of a program's shape.
struct Value {
  enum class Kind : std::uint8_t { leaf, constant, pointwise, conversion, reduction, copy };

  std::span<const Id> operands() const { return {slots.data(), arity}; }
  std::span<Id> operands() { return {slots.data(), arity}; }
  bool operator==(const Value&) const = default;

  Kind kind;
  Operation operation{};
  Reducer reducer{};
  DType dtype;
  /// Booleans, as floats whose bits are all set or all clear.
  bool is_mask = false;
  bool flushes_denormals = false;
  std::uint8_t arity = 0;
  std::array<Id, 3> slots{};
  /// It is the same all along the other axes.
  AxisSet varies{};
  /// A constant's value, or a leaf's position.
  double number = 0;
};

inline AxisSet all_axes(const Shape& shape) { return {(1U << shape.size()) - 1}; }

/// Values over one shape, each after its operands. No axis of the shape has size 1.
class Program {
 public:
  explicit Program(const Shape& shape) : shape_(shape) {}

  /// `x` has the program's shape. It is of f32, f64 or booleans.
  Id leaf(const Tensor& x);
  /// `term` of the `inputs`, worked out in the float type `working`.
  Id formula(const Term& term, std::span<const Id> inputs, DType working, bool flushes_denormals);
  /// To f32 or f64.
  Id converted(Id id, DType dtype, bool flushes_denormals = false);
  /// Whether each element is other than zero, as a mask as wide as `width`.
  Id mask(Id id, DType width);
  /// If another value uses the result, the `axes` must pass `fits_a_tile`.
  Id reduction(Reducer reducer, Id id, AxisSet axes, bool flushes_denormals);
  /// A mask gives booleans.
  void add_output(Id id);

  const Shape& shape() const { return shape_; }
  const Vector<Value>& values() const { return values_; }
  const Vector<Tensor>& leaves() const { return leaves_; }
  const Vector<Id>& outputs() const { return outputs_; }

 private:
  Id add(Value value);
  Id constant(double number, DType dtype);
  Id pointwise(Operation operation, std::span<const Id> operands, DType dtype, bool flushes);

  Shape shape_;
  Vector<Value> values_;
  Vector<Tensor> leaves_;
  Vector<Id> outputs_;
};

/// One tensor for each output, of the program's shape. That of a reduction has 1 for its axes.
Vector<Tensor> run(const Program& program);

}  // namespace spool::kernels::fused
