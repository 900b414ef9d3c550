#pragma once

#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/tape/subgraph.hpp>
#include <spool/solvers/detail/krylov.hpp>

namespace spool::detail::solving {

/// One recorded call of a function that keeps the shape. Its graph stands in for the function from
/// then on, so a solver never calls that after it has returned.
class Linearization {
 public:
  /// The graph has no tangents, and starts from a leaf of its own.
  Linearization(std::string_view op, LinearMap f, const Tensor& at);

  const Tensor& argument() const { return argument_; }
  const Tensor& result() const { return result_; }
  /// Its sources are all else that is tracked, and that the result depends on.
  Interior interior() const { return {{result_}, first_}; }

  // These run while `Searching`.

  /// The diagonal of the Jacobian, if it has nothing else; otherwise undefined.
  const Tensor& diagonal() const;
  /// `x` with `J x = b`, or with `Jᵀ x = b`, for the Jacobian `J`.
  Tensor solve(const Tensor& b, bool is_transposed) const;
  /// `Jᵀ dy`.
  Tensor pull(const Tensor& dy) const;
  /// `J dx`.
  Tensor push(const Tensor& dx) const;

  std::string_view op;

 private:
  bool is_symmetric() const;
  Tensor solve_densely(const Tensor& b, bool is_transposed) const;

  std::uint64_t first_ = next_entry_number();
  Tensor argument_, result_;
  mutable std::optional<Tensor> diagonal_;
};

}  // namespace spool::detail::solving
