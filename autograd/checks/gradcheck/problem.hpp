#pragma once

#include <spool/autograd/gradcheck.hpp>
#include <spool/autograd/parameters/overlay.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/random.hpp>

namespace spool::detail {

/// The sizes that follow from the step of the differences, all relative. The usual step suits
/// rounding to f64; a larger one is taken to mean coarser rounding.
struct Resolution {
  explicit Resolution(double its_step) : step(its_step) {}

  double step;
  bool is_coarse = step > 2e-6;
  /// Over this much a function is straight, so that its curvature is rounding; unless that is more
  /// than a `jump`.
  double probe = is_coarse ? step / 100 : 1e-13;
  double jump = is_coarse ? step / 10 : 1e-10;
  /// The rounding error of one op's slope, and its other errors.
  double slope_noise = is_coarse ? 1e-6 / step : 1e-8;
  double slope_error = is_coarse ? std::max(10 * step * step, 1e-4) : 1e-6;
};

/// A pure function from f64 tensors to one f64 vector, which joins all the outputs.
struct Problem {
  struct Variable {
    std::string name;
    Tensor value;
  };
  struct Output {
    std::string name;
    Shape shape;
  };

  std::vector<Variable> variables;
  std::vector<Output> outputs;
  std::function<Tensor(const Tensors&)> evaluate;
  /// Lets a backward function that runs a module see the Parameters that `evaluate` saw.
  std::function<std::unique_ptr<Overlay>(const Tensors&)> cells_at;
  /// A gradient passes through f32, so the usual step is already too short, and must not shrink.
  bool rounds_to_f32 = false;

  /// New leaves at the variables' values plus `step * direction`. An undefined direction is zero.
  Tensors leaves(const Tensors& direction = {}, double step = 0) const;

  /// The problem whose outputs are this one's gradients, in its variables and in a random `dy`.
  Problem differentiated(Generator& generator) const;

  /// As `output 1 [2, 0]`.
  std::string describe_output(Size position) const;
};

/// Joins tensors into an f64 vector, with an infinite element, as in a mask, counting as zero.
Tensor joined_outputs(const Tensors& outputs);

/// The natural size of a step in each element: its magnitude, but at least the mean magnitude.
/// Zero for an element that is not finite.
Tensor step_sizes(const Tensor& x);

/// Random signs, with magnitudes in [0.5, 1.5).
Tensor random_weights(const Shape& shape, Generator& generator);

/// The Euclidean norm and the largest magnitude; 0 if there are no elements.
double length_of(const Tensor& x);
double largest_of(const Tensor& x);

bool holds_any(const Tensor& mask);
using primitives::finite_part;

}  // namespace spool::detail
