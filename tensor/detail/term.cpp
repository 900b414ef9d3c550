#include <unordered_map>

#include <spool/tensor/detail/term.hpp>

namespace spool::detail::terms {

using Op = Term::Operation;

Term::Term(Operation operation, const std::array<const Term*, 3>& operands, double number)
    : node_(pool::make<Node>().release()) {
  node_->operation = operation;
  node_->number = number;
  for (const Term* operand : operands) {
    if (operand != nullptr) node_->slots[node_->arity++] = operand->node_;
  }
}

void destroy(Term::Node* node) noexcept { pool::Deleter()(node); }

Term with_inputs(const Term& term, FunctionRef<Term(std::size_t)> replacement) {
  std::unordered_map<const Term::Node*, Term> done;
  const auto replaced = [&](const auto& self, const Term::Node& node) -> const Term& {
    if (const auto found = done.find(&node); found != done.end()) return found->second;
    std::array<const Term*, 3> operands{};
    for (std::size_t k = 0; const auto& operand : node.operands())
      operands[k++] = &self(self, *operand);
    const Term result = node.operation == Op::input
                            ? replacement(static_cast<std::size_t>(node.number))
                            : Term(node.operation, operands, node.number);
    return done.emplace(&node, result).first->second;
  };
  return replaced(replaced, term.node());
}

Term operator-(const Term& x) { return {Op::negate, {&x}}; }
Term operator+(const Term& a, const Term& b) { return {Op::add, {&a, &b}}; }
Term operator-(const Term& a, const Term& b) { return {Op::subtract, {&a, &b}}; }
Term operator*(const Term& a, const Term& b) { return {Op::multiply, {&a, &b}}; }
Term operator/(const Term& a, const Term& b) { return {Op::divide, {&a, &b}}; }
Term operator==(const Term& a, const Term& b) { return {Op::equal, {&a, &b}}; }
Term operator!=(const Term& a, const Term& b) { return {Op::unequal, {&a, &b}}; }
Term operator&(const Term& a, const Term& b) { return {Op::both, {&a, &b}}; }
Term operator|(const Term& a, const Term& b) { return {Op::either, {&a, &b}}; }
Term fma(const Term& a, const Term& b, const Term& c) { return {Op::fma, {&a, &b, &c}}; }
Term operator<(const Term& a, const Term& b) { return {Op::less, {&a, &b}}; }
Term operator<=(const Term& a, const Term& b) { return {Op::less_equal, {&a, &b}}; }
Term pow(const Term& a, const Term& b) { return {Op::pow, {&a, &b}}; }
Term fmod(const Term& a, const Term& b) { return {Op::fmod, {&a, &b}}; }
Term atan2(const Term& a, const Term& b) { return {Op::atan2, {&a, &b}}; }
Term log_gamma_derivative(int order, const Term& x) { return {Op::log_gamma, {&x}, 1.0 * order}; }
Term where(const Term& condition, const Term& a, const Term& b) {
  return {Op::choose, {&condition, &a, &b}};
}

Term abs(const Term& x) { return {Op::abs, {&x}}; }
Term sqrt(const Term& x) { return {Op::sqrt, {&x}}; }
Term exp(const Term& x) { return {Op::exp, {&x}}; }
Term exp2(const Term& x) { return {Op::exp2, {&x}}; }
Term expm1(const Term& x) { return {Op::expm1, {&x}}; }
Term log(const Term& x) { return {Op::log, {&x}}; }
Term log1p(const Term& x) { return {Op::log1p, {&x}}; }
Term sin(const Term& x) { return {Op::sin, {&x}}; }
Term cos(const Term& x) { return {Op::cos, {&x}}; }
Term tan(const Term& x) { return {Op::tan, {&x}}; }
Term asin(const Term& x) { return {Op::asin, {&x}}; }
Term acos(const Term& x) { return {Op::acos, {&x}}; }
Term atan(const Term& x) { return {Op::atan, {&x}}; }
Term sinh(const Term& x) { return {Op::sinh, {&x}}; }
Term cosh(const Term& x) { return {Op::cosh, {&x}}; }
Term tanh(const Term& x) { return {Op::tanh, {&x}}; }
Term erf(const Term& x) { return {Op::erf, {&x}}; }
Term erfc(const Term& x) { return {Op::erfc, {&x}}; }
Term floor(const Term& x) { return {Op::floor, {&x}}; }
Term ceil(const Term& x) { return {Op::ceil, {&x}}; }
Term round(const Term& x) { return {Op::round, {&x}}; }
Term sigmoid(const Term& x) { return {Op::sigmoid, {&x}}; }
Term decay(const Term& x) { return {Op::decay, {&x}}; }
Term bell(const Term& x) { return {Op::bell, {&x}}; }
Term normal_cdf(const Term& x) { return {Op::normal_cdf, {&x}}; }

// The rest are spelt in those, so that a backend need not know them.

Term operator>(const Term& a, const Term& b) { return b < a; }
Term operator>=(const Term& a, const Term& b) { return b <= a; }
Term operator^(const Term& a, const Term& b) { return a != b; }

Term isnan(const Term& x) { return x != Term(x); }
Term isfinite(const Term& x) { return 0 * x == 0; }
Term isinf(const Term& x) { return isnan(x) == isfinite(x); }

Term maximum(const Term& a, const Term& b) { return where((a > b) | isnan(a), a, b); }
Term minimum(const Term& a, const Term& b) { return where((a < b) | isnan(a), a, b); }
Term sign(const Term& x) { return where(x > 0, 1, where(x < 0, -1, 0)); }

}  // namespace spool::detail::terms
