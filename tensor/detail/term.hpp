#pragma once

#include <span>

#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/detail/shared.hpp>
#include <spool/tensor/shape.hpp>

namespace spool::detail::terms {

/// A pointwise formula, written down. It has the operators and function names of `Lanes`, so the
/// generic lambda that is a kernel on the CPU describes itself to any other backend. A comparison
/// gives 0 or 1.
class Term {
 public:
  /// The functions are the C library's, or those of lane_functions.hpp. `round` takes a tie to the
  /// even integer, `choose` is `?:`, and `log_gamma` is the derivative of `lgamma` whose order is
  /// the term's number.
  // clang-format off
  enum class Operation : std::uint8_t {
    input, constant,
    equal, unequal, less, less_equal, both, either,
    choose, negate, abs, add, subtract, multiply, fma, divide, sqrt,
    // Integers have these two, and those above but for `divide` and `sqrt`.
    pow, fmod,
    atan2, exp, exp2, expm1, log, log1p, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, erf, erfc,
    floor, ceil, round, sigmoid, decay, bell, normal_cdf, log_gamma,
  };
  // clang-format on

  /// A term that is used twice is one node.
  struct Node;

  Term(double value) : Term(Operation::constant, {}, value) {}
  /// The operands that an operation lacks are null.
  Term(Operation operation, const std::array<const Term*, 3>& operands, double number = 0);
  static Term input(std::size_t position) {
    return {Operation::input, {}, static_cast<double>(position)};
  }

  const Node& node() const { return *node_; }

 private:
  Shared<Node> node_;
};

struct Term::Node : Counted {
  std::span<const Shared<Node>> operands() const { return {slots.data(), arity}; }

  Operation operation;
  std::uint8_t arity = 0;
  /// A constant's value, or an input's position.
  double number;
  std::array<Shared<Node>, 3> slots;
};

void destroy(Term::Node* node) noexcept;

/// Whether it gives a truth value.
inline bool is_logical(Term::Operation operation) {
  return operation >= Term::Operation::equal && operation <= Term::Operation::either;
}
/// Whether a processor has an instruction for it.
inline bool is_arithmetic(Term::Operation operation) { return operation < Term::Operation::pow; }

/// `term` with `replacement(position)` for each of its inputs, which is asked once for each node.
Term with_inputs(const Term& term, FunctionRef<Term(std::size_t)> replacement);

Term operator-(const Term& x);
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator==(const Term& a, const Term& b);
Term operator!=(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);
Term operator<=(const Term& a, const Term& b);
Term operator>(const Term& a, const Term& b);
Term operator>=(const Term& a, const Term& b);
Term operator&(const Term& a, const Term& b);
Term operator|(const Term& a, const Term& b);
Term operator^(const Term& a, const Term& b);

Term where(const Term& condition, const Term& a, const Term& b);
Term fma(const Term& a, const Term& b, const Term& c);
Term maximum(const Term& a, const Term& b);
Term minimum(const Term& a, const Term& b);
Term pow(const Term& a, const Term& b);
Term fmod(const Term& a, const Term& b);
Term atan2(const Term& a, const Term& b);
Term log_gamma_derivative(int order, const Term& x);

Term abs(const Term& x);
Term sqrt(const Term& x);
Term exp(const Term& x);
Term exp2(const Term& x);
Term expm1(const Term& x);
Term log(const Term& x);
Term log1p(const Term& x);
Term sin(const Term& x);
Term cos(const Term& x);
Term tan(const Term& x);
Term asin(const Term& x);
Term acos(const Term& x);
Term atan(const Term& x);
Term sinh(const Term& x);
Term cosh(const Term& x);
Term tanh(const Term& x);
Term erf(const Term& x);
Term erfc(const Term& x);
Term floor(const Term& x);
Term ceil(const Term& x);
Term round(const Term& x);
Term sign(const Term& x);
Term isnan(const Term& x);
Term isinf(const Term& x);
Term isfinite(const Term& x);
Term sigmoid(const Term& x);
Term decay(const Term& x);
Term bell(const Term& x);
Term normal_cdf(const Term& x);

}  // namespace spool::detail::terms

namespace spool::detail {
using terms::Term;
}
