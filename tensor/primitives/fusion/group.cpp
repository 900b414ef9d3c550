#include <algorithm>

#include <fmt/ranges.h>

#include <spool/tensor/layout/views.hpp>
#include <spool/tensor/primitives/fusion/group.hpp>
#include <spool/tensor/primitives/routing.hpp>

namespace spool::detail::fusion {
namespace {

using kernels::fused::Id;
using kernels::fused::Program;
using kernels::fused::Value;

/// The term of each of a program's values. That of a reduction is what it reduces. All its floats
/// have one type, so a conversion is only between a mask and a boolean, which are alike here.
std::vector<Term> terms_for(const Program& program) {
  std::vector<Term> terms;
  terms.reserve(program.values().size());
  for (const Value& value : program.values()) {
    if (value.kind == Value::Kind::leaf) {
      terms.push_back(Term::input(static_cast<std::size_t>(value.number)));
    } else if (value.kind == Value::Kind::constant) {
      terms.emplace_back(value.number);
    } else if (value.kind != Value::Kind::pointwise) {
      terms.push_back(terms[value.slots[0]]);
    } else if (value.operation == Term::Operation::log_gamma) {
      const auto order = static_cast<int>(program.values()[value.slots[1]].number);
      terms.push_back(log_gamma_derivative(order, terms[value.slots[0]]));
    } else {
      std::array<const Term*, 3> operands{};
      for (std::size_t k = 0; const Id id : value.operands()) operands[k++] = &terms[id];
      terms.emplace_back(value.operation, operands);
    }
  }
  return terms;
}

/// The outputs are all like `first`.
std::vector<Tensor> run_on(Backend& backend, const Program& program, const Node& first) {
  const std::vector<Term> all = terms_for(program);
  std::vector<Term> terms;
  for (const Id id : program.outputs()) terms.push_back(all[id]);
  const TensorList leaves(program.leaves().data(), program.leaves().size());
  return primitives::launch(backend, [&] {
    return first.reducer ? backend.reduce_terms(*first.reducer, terms, leaves, program.shape(),
                                                first.reduced, first.dtype)
                         : backend.map(terms, leaves, first.dtype);
  });
}

}  // namespace

pool::Vector<Tensor> Group::run() const {
  if (device != Device::cpu()) {
    const std::vector<Tensor> results = run_on(Backend::of(device), program, *outputs[0]);
    return {results.begin(), results.end()};
  }
  pool::Vector<Tensor> results = kernels::fused::run(program);
  // A formula may be nothing but one of its inputs, and that a reduction.
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (!outputs[k]->reducer) results[k] = layout::expanded(results[k], program.shape());
  }
  return results;
}

std::string Group::ops() const {
  constexpr std::size_t most_shown = 8;
  std::vector<std::string_view> distinct;
  for (const std::string_view op : names) {
    if (std::ranges::count(distinct, op) == 0) distinct.push_back(op);
  }
  if (distinct.empty()) return "unnamed steps";
  if (distinct.size() > most_shown) {
    distinct[most_shown - 2] = "...";
    distinct.erase(distinct.begin() + most_shown - 1, distinct.end() - 1);
  }
  return fmt::format("{}", fmt::join(distinct, ", "));
}

bool Group::fits_device() const {
  if (device == Device::cpu()) return true;
  const Size rank = program.shape().size();
  Size arguments = (std::ssize(outputs) + 2) * (rank + 2);
  for (const Value& value : program.values()) {
    if (value.kind == Value::Kind::constant) arguments += 1;
    if (value.kind == Value::Kind::leaf) arguments += rank + 2;
  }
  return arguments <= Backend::of(device).most_fused_arguments();
}

}  // namespace spool::detail::fusion
