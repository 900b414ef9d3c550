#include <algorithm>
#include <map>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool {
namespace {

/// One character for each axis. Those that an ellipsis covers are digits, counted from its end.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

Labels filtered(const Labels& labels, const auto& keep) {
  Labels result;
  std::ranges::copy_if(labels, std::back_inserter(result), keep);
  return result;
}

struct Term {
  Tensor tensor;
  Labels labels;

  Size axis_of(char label) const { return static_cast<Size>(labels.find(label)); }

  Shape sizes_of(const Labels& some) const {
    Shape sizes;
    for (const char label : some) sizes.push_back(tensor.size(axis_of(label)));
    return sizes;
  }

  Tensor arranged(const Labels& order) const {
    Axes axes;
    for (const char label : order) axes.push_back(axis_of(label));
    return permute(tensor, axes);
  }

  /// Takes the diagonal wherever a label repeats.
  void merge_repeats() {
    for (std::size_t first = 0; first < labels.size();) {
      const char label = labels[first];
      const std::size_t second = labels.find(label, first + 1);
      if (second == Labels::npos) {
        ++first;
        continue;
      }
      tensor = diagonal(tensor, 0, static_cast<Size>(first), static_cast<Size>(second));
      labels.erase(second, 1).erase(first, 1).push_back(label);
    }
  }

  void sum_all_but(const Labels& needed) {
    for (const char label : filtered(labels, [&](char each) { return !has(needed, each); })) {
      tensor = sum(tensor, axis_of(label));
      std::erase(labels, label);
    }
  }
};

Term contract(Term a, Term b, const Labels& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  const Labels batch =
      filtered(a.labels, [&](char c) { return has(b.labels, c) && has(needed, c); });
  const Labels inner =
      filtered(a.labels, [&](char c) { return has(b.labels, c) && !has(needed, c); });
  const Labels left = filtered(a.labels, [&](char c) { return !has(b.labels, c); });
  const Labels right = filtered(b.labels, [&](char c) { return !has(a.labels, c); });
  const auto as_matrices = [&](const Term& term, const Labels& rows, const Labels& columns) {
    return reshape(term.arranged(batch + rows + columns),
                   {term.sizes_of(batch).numel(), term.sizes_of(rows).numel(),
                    term.sizes_of(columns).numel()});
  };
  Shape shape = a.sizes_of(batch + left);
  for (const Size size : b.sizes_of(right)) shape.push_back(size);
  return {reshape(matmul(as_matrices(a, left, inner), as_matrices(b, inner, right)), shape),
          batch + left + right};
}

/// The two terms whose product frees the most memory, or takes the least. With very many terms,
/// looking among a few keeps the search short.
std::pair<std::size_t, std::size_t> best_pair(const std::vector<Term>& terms,
                                              const std::map<char, Size>& uses) {
  constexpr std::size_t most_compared = 16;
  std::pair<std::size_t, std::size_t> best{0, 1};
  double least = HUGE_VAL;
  for (std::size_t j = 1; j < std::min(terms.size(), most_compared); ++j) {
    for (std::size_t i = 0; i < j; ++i) {
      const Term &a = terms[i], &b = terms[j];
      double size = 1;
      for (const char label :
           a.labels + filtered(b.labels, [&](char c) { return !has(a.labels, c); })) {
        const Term& holder = has(a.labels, label) ? a : b;
        if (uses.at(label) > Size{has(a.labels, label)} + Size{has(b.labels, label)})
          size *= static_cast<double>(holder.tensor.size(holder.axis_of(label)));
      }
      const double growth = size - static_cast<double>(a.tensor.numel() + b.tensor.numel());
      if (growth < least) std::tie(least, best) = std::pair(growth, std::pair(i, j));
    }
  }
  return best;
}

Term contract_all(std::vector<Term> terms, const Labels& output) {
  // How many terms have each label. The output counts as one.
  std::map<char, Size> uses;
  const auto count = [&](const Labels& labels, Size change) {
    for (const char label : labels) uses[label] += change;
  };
  count(output, 1);
  for (const Term& term : terms) count(term.labels, 1);
  while (terms.size() > 1) {
    const auto [i, j] = best_pair(terms, uses);
    const Labels both = terms[i].labels + terms[j].labels;
    count(both, -1);
    terms[i] = contract(terms[i], terms[j], filtered(both, [&](char c) { return uses[c] > 0; }));
    count(terms[i].labels, 1);
    terms.erase(terms.begin() + static_cast<Size>(j));
  }
  return terms[0];
}

class Equation {
 public:
  Equation(std::string_view text, TensorList operands) : text_(text) {
    const std::string compact = filtered(text_, [](char c) { return c != ' '; });
    const std::size_t arrow = compact.find("->");
    const std::string inputs = compact.substr(0, arrow);
    if (const Size count = std::ranges::count(inputs, ',') + 1; count != std::ssize(operands)) {
      refuse(fmt::format("it has {} operands, but {} were given", count, operands.size()));
    }
    std::size_t start = 0;
    for (const Tensor& operand : operands) {
      const std::size_t end = std::min(inputs.find(',', start), inputs.size());
      add_term(inputs.substr(start, end - start), operand);
      start = end + 1;
    }
    for (Term& term : terms) broadcast(term);
    output = arrow == std::string::npos ? implied_output(inputs)
                                        : expanded(compact.substr(arrow + 2), widest_ellipsis_);
    for (const char label : output) {
      if (!sizes_.contains(label) || std::ranges::count(output, label) > 1) {
        refuse(fmt::format("the output's '{}' must be in an operand, and in the output only once",
                           label));
      }
    }
  }

  std::vector<Term> terms;
  Labels output;

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    detail::fail("einsum: \"{}\": {}", detail::printable(text_), detail::printable(reason));
  }

  Labels expanded(std::string written, Size ellipsis_rank) const {
    const std::size_t dots = written.find("...");
    if (dots != std::string::npos) written.erase(dots, 3);
    if (!std::ranges::all_of(written, is_letter))
      refuse("an operand or the output has more than letters and one '...'");
    for (Size k = 0; k < ellipsis_rank && dots != std::string::npos; ++k)
      written.insert(dots, 1, static_cast<char>('0' + k));
    return written;
  }

  void add_term(const std::string& written, const Tensor& operand) {
    const Size spare = operand.rank() - std::ranges::count_if(written, is_letter);
    const Labels labels = expanded(written, spare);
    if (std::ssize(labels) != operand.rank())
      refuse(fmt::format("'{}' does not fit the shape {}", written, operand.shape()));
    widest_ellipsis_ = std::max(widest_ellipsis_, spare);
    for (Size axis = 0; axis < operand.rank(); ++axis) {
      const Size own = operand.size(axis),
                 earlier = operand.size(static_cast<Size>(labels.find(labels[axis])));
      Size& size = sizes_.emplace(labels[axis], own).first->second;
      if (size == 1) size = own;
      if (own != earlier || (own != 1 && own != size)) {
        refuse(fmt::format("'{}' has the sizes {} and {}",
                           is_letter(labels[axis]) ? labels.substr(axis, 1) : "...", own,
                           own != earlier ? earlier : size));
      }
    }
    terms.push_back({operand, labels});
  }

  void broadcast(Term& term) const {
    term.merge_repeats();
    Shape shape;
    for (const char label : term.labels) shape.push_back(sizes_.at(label));
    term.tensor = broadcast_to(term.tensor, shape);
  }

  /// The ellipsis, and then the letters that appear once, in order.
  Labels implied_output(const std::string& inputs) const {
    Labels labels = expanded("...", widest_ellipsis_);
    for (const auto& [label, size] : sizes_) {
      if (is_letter(label) && std::ranges::count(inputs, label) == 1) labels += label;
    }
    return labels;
  }

  std::string text_;
  std::map<char, Size> sizes_;
  Size widest_ellipsis_ = 0;
};

}  // namespace

Tensor einsum(std::string_view equation, TensorList operands) {
  const Equation parsed(equation, operands);
  const auto is_integer = [](const Tensor& x) { return x.dtype() == DType::i64; };
  for (const Tensor& operand : operands) {
    if (operands.size() > 1 && !std::ranges::all_of(operands, is_integer))
      detail::require_floating("einsum", operand);
  }
  Term result = contract_all(parsed.terms, parsed.output);
  result.sum_all_but(parsed.output);
  return detail::as_computed(result.arranged(parsed.output));
}

}  // namespace spool
