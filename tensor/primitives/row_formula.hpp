#pragma once

#include <optional>

#include <spool/tensor/detail/term.hpp>
#include <spool/tensor/detail/vocabulary.hpp>

namespace spool::detail {

/// A formula over the rows of some tensors, which can use sums and extremes of each row.
struct RowFormula {
  /// One value for each row. Later terms read it as an input, numbered after the tensors.
  struct Step {
    /// With one, the term is of elements. Without, it reads only earlier steps.
    std::optional<Reducer> reducer;
    Term term;
  };

  /// They broadcast to the first one's shape, and have its dtype.
  explicit RowFormula(TensorList tensors) : inputs(tensors.begin(), tensors.end()) {}

  Term step(std::optional<Reducer> reducer, const Term& term) {
    steps.push_back({reducer, term});
    return Term::input(inputs.size() + steps.size() - 1);
  }
  Term once(const Term& term) { return step({}, term); }
  Term sum(const Term& term) { return step(Reducer::sum, term); }
  Term largest(const Term& term) { return step(Reducer::maximum, term); }
  Term mean(const Term& term) {
    return once(sum(term) / static_cast<double>(inputs[0].rank() == 0 ? 1 : inputs[0].size(-1)));
  }

  std::vector<Tensor> inputs;
  std::vector<Step> steps;
  /// The results. Those of rows read only steps.
  std::optional<Term> of_elements;
  std::vector<Term> of_rows;
};

struct RowResults {
  Tensor of_elements;
  /// Each is `[..., 1]`.
  std::vector<Tensor> of_rows;
};

}  // namespace spool::detail
