#include <fmt/format.h>

#include <spool/tensor/backends/gpu/listing.hpp>

namespace spool::detail::gpu {
namespace {

using Op = Term::Operation;

/// Unsigned arithmetic wraps, as spool's integers do.
std::string_view integer_spelling(Op operation) {
  switch (operation) {
    case Op::negate: return "0 - (ulong){0}";
    case Op::abs: return "{0} < 0 ? 0 - (ulong){0} : (ulong){0}";
    case Op::add: return "(ulong){0} + (ulong){1}";
    case Op::subtract: return "(ulong){0} - (ulong){1}";
    case Op::multiply: return "(ulong){0} * (ulong){1}";
    case Op::fma: return "(ulong){0} * (ulong){1} + (ulong){2}";
    case Op::pow: return "whole_power({0}, {1})";
    case Op::divide: return "{1} == -1 ? (long)-(ulong){0} : {0} / {1}";
    case Op::fmod: return "{1} == -1 ? 0 : {0} % {1}";
    default: return {};
  }
}

/// The operands are {0} to {2}, the node's number is {3}, and the type is {4}.
std::string_view spelling(const Term::Node& node, DType dtype) {
  if (dtype == DType::i64 && !integer_spelling(node.operation).empty())
    return integer_spelling(node.operation);
  switch (node.operation) {
    case Op::input:
    case Op::constant: return "{0}";
    case Op::negate: return "-{0}";
    case Op::abs: return "fabs({0})";
    case Op::add: return "{0} + {1}";
    case Op::subtract: return "{0} - {1}";
    case Op::multiply: return "{0} * {1}";
    // A GPU's `pow` is slow, and need not be exact even for these.
    case Op::pow: return "{1} == 1 ? {0} : {1} == 2 ? {0} * {0} : pow({0}, {1})";
    case Op::fmod: return "fmod({0}, {1})";
    case Op::equal: return "{0} == {1}";
    case Op::unequal: return "{0} != {1}";
    case Op::both: return "{0} != 0 && {1} != 0";
    case Op::either: return "{0} != 0 || {1} != 0";
    case Op::fma: return "{0} * {1} + {2}";
    case Op::less: return "{0} < {1}";
    case Op::less_equal: return "{0} <= {1}";
    case Op::choose: return "{0} != 0 ? {1} : {2}";
    case Op::divide: return "{0} / {1}";
    case Op::atan2: return "atan2({0}, {1})";
    case Op::sqrt: return "sqrt({0})";
    case Op::decay:
    case Op::exp: return "exp({0})";
    case Op::exp2: return "exp2({0})";
    case Op::sigmoid: return "1 / (1 + exp(-{0}))";
    case Op::bell: return "exp(-{0} * {0} / 2)";
    case Op::normal_cdf: return "erfc(-{0} / sqrt(({4})2)) / 2";
    case Op::expm1: return "expm1({0})";
    case Op::log: return "log({0})";
    case Op::log1p: return "log1p({0})";
    case Op::sin: return "sin({0})";
    case Op::cos: return "cos({0})";
    case Op::tan: return "tan({0})";
    case Op::asin: return "asin({0})";
    case Op::acos: return "acos({0})";
    case Op::atan: return "atan({0})";
    case Op::sinh: return "sinh({0})";
    case Op::cosh: return "cosh({0})";
    // OpenCL's may stop short of 1, which would leave a slope where there is none.
    case Op::tanh: return "{0} > 20 ? 1 : {0} < -20 ? -1 : tanh({0})";
    case Op::erf: return "erf({0})";
    case Op::erfc: return "erfc({0})";
    case Op::floor: return "floor({0})";
    case Op::ceil: return "ceil({0})";
    case Op::round: return "rint({0})";
    case Op::log_gamma: return node.number == 0 ? "lgamma({0})" : "log_gamma_derivative({3}, {0})";
  }
  __builtin_unreachable();
}

Name constant_name(std::size_t place) { return {"c", place}; }

}  // namespace

DType working_type(TensorList inputs, DType dtype) {
  if (std::ranges::none_of(inputs, is_floating, &Tensor::dtype)) return DType::i64;
  const bool has_f64 =
      dtype == DType::f64 || std::ranges::count(inputs, DType::f64, &Tensor::dtype) > 0;
  return has_f64 ? DType::f64 : DType::f32;
}

Listing::Listing(Launch& launch, DType dtype) : launch_(launch), dtype_(dtype) {
  nodes_.reserve(64);
  codes_.reserve(64);
}

std::size_t Listing::add(const Term& term) {
  const std::size_t known = codes_.size();
  const std::uint16_t place = listed(term.node());
  const std::array ends{static_cast<std::uint16_t>(codes_.size()), place};
  launch_.depends_on(std::as_bytes(std::span(ends)))
      .depends_on(std::as_bytes(std::span(codes_).subspan(known)));
  return place;
}

std::uint16_t Listing::listed(const Term::Node& node) {
  // A node with one owner is met once.
  if (!node.has_one_owner()) {
    const auto found = std::ranges::find(nodes_, &node);
    if (found != nodes_.end()) return found - nodes_.begin();
  }
  const bool is_constant = node.operation == Op::constant;
  Code code{std::uint16_t(node.operation), std::uint16_t(is_constant ? 0 : node.number), {}};
  for (std::size_t k = 0; const auto& operand : node.operands())
    code.operands[k++] = listed(*operand);
  if (is_constant) launch_.number(constant_name(nodes_.size()), node.number, dtype_);
  nodes_.push_back(&node);
  codes_.push_back(code);
  return nodes_.size() - 1;
}

std::string Listing::variable(std::size_t place) { return fmt::format("v{}", place); }

std::string Listing::statements(std::span<const std::size_t> places,
                                FunctionRef<std::string(std::size_t)> input) const {
  std::vector<bool> is_needed(nodes_.size());
  for (const std::size_t place : places) is_needed[place] = true;
  std::string text;
  for (std::size_t place = nodes_.size(); place-- > 0;) {
    if (!is_needed[place]) continue;
    const Term::Node* node = nodes_[place];
    const auto& operands = codes_[place].operands;
    for (std::size_t k = 0; k < node->arity; ++k) is_needed[operands[k]] = true;
    const std::string first = node->operation == Op::input
                                  ? input(static_cast<std::size_t>(node->number))
                              : node->operation == Op::constant ? constant_name(place).text()
                                                                : variable(operands[0]);
    text.insert(0, fmt::format("\n    const {} {} = {};", c_type(dtype_), variable(place),
                               fmt::format(fmt::runtime(spelling(*node, dtype_)), first,
                                           variable(operands[1]), variable(operands[2]),
                                           node->number, c_type(dtype_))));
  }
  return text;
}

}  // namespace spool::detail::gpu
