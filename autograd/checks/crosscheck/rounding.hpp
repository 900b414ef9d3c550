#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include <spool/tensor/tensor.hpp>

/// What rounding explains. It is worked out in plain loops, since any kernel may be the one at
/// fault.
namespace spool::detail::crosschecking {

struct Rounding {
  /// A probe's inputs move by this many roundings, so that its own rounding is lost beside that.
  static constexpr double magnification = 64;

  DType dtype;
  double allowed_roundings;

  /// The largest relative error of one rounding.
  double unit() const;
  double perturbation() const { return magnification * unit(); }
  /// Whether two runs' constants that disagree by this much are still the same ones.
  bool explains(double disagreement) const { return disagreement <= 4 * std::sqrt(unit()); }
};

/// One result, from each run.
struct Results {
  Tensor real;
  Tensor exact;
  /// As `exact`, but from jostled inputs. How far they stray shows the op's condition.
  std::vector<Tensor> probes;
};

/// What else bears on a result's error.
struct Tolerance {
  /// An error that any element may have, in roundings of 1.
  double floor = 0;
  /// How far the constants of the two runs differ, as random numbers in two dtypes do.
  double disagreement = 0;
  bool has_free_signs = false;
};

/// A result that is tiny beside its operands may be a difference of numbers near 1, as `1 -
/// tanh(x)` is.
double floor_beside(TensorList operands);
/// A gradient may also cancel inside its op, as normalisation's does. Its terms are then as large
/// as the gradient would be if the results were proportional to the input.
double floor_of_gradient(const Tensor& input, TensorList results, TensorList dys);

/// The worst of the elements that rounding does not explain.
struct Deviation {
  Size count;
  Size position;
  double real, exact, allowed;
};

std::optional<Deviation> deviation_of(const Results& results, const Rounding& rounding,
                                      const Tolerance& tolerance);

/// Of the finite elements; 0 if there is none. Undefined tensors are skipped.
double largest_magnitude(TensorList tensors);
/// The largest difference, relative to the largest magnitude.
double disagreement_of(const Tensor& a, const Tensor& b);

}  // namespace spool::detail::crosschecking
