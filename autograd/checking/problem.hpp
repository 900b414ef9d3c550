#pragma once

#include <spool/autograd/gradcheck.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/random.hpp>

namespace spool::detail {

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

}  // namespace spool::detail
