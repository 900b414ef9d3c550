#include <unordered_map>

#include <spool/tensor/backends/reference/values.hpp>
#include <spool/tensor/detail/gamma.hpp>

namespace spool::detail::reference {
namespace {

using Op = Term::Operation;
using Reals = Flat<long double>;

Size integer_power(Size base, Size exponent) {
  return exponent <= 0 ? 1
                       : (exponent % 2 == 1 ? base : 1) * integer_power(base * base, exponent / 2);
}

Reals real_function(const Term::Node& node, const Reals& x) {
  switch (node.operation) {
    case Op::sqrt: return xt::sqrt(x);
    case Op::decay:
    case Op::exp: return xt::exp(x);
    case Op::exp2: return xt::exp2(x);
    case Op::sigmoid: return 1 / (1 + xt::exp(-x));
    case Op::bell: return xt::exp(-x * x / 2);
    case Op::normal_cdf: return xt::erfc(-x / std::sqrt(2.0L)) / 2;
    case Op::expm1: return xt::expm1(x);
    case Op::log: return xt::log(x);
    case Op::log1p: return xt::log1p(x);
    case Op::sin: return xt::sin(x);
    case Op::cos: return xt::cos(x);
    case Op::tan: return xt::tan(x);
    case Op::asin: return xt::asin(x);
    case Op::acos: return xt::acos(x);
    case Op::atan: return xt::atan(x);
    case Op::sinh: return xt::sinh(x);
    case Op::cosh: return xt::cosh(x);
    case Op::tanh: return xt::tanh(x);
    case Op::erf: return xt::erf(x);
    case Op::erfc: return xt::erfc(x);
    case Op::floor: return xt::floor(x);
    case Op::ceil: return xt::ceil(x);
    case Op::round: return xt::nearbyint(x);
    default:
      return xt::vectorize(log_gamma_derivative)(static_cast<int>(node.number),
                                                 xt::cast<double>(x));
  }
}

/// Works terms out in long double or in i64, each once.
template <class T>
class Evaluation {
 public:
  Evaluation(Reference& backend, TensorList inputs, const Shape& shape) {
    for (const Tensor& input : inputs) {
      const Tensor whole = backend.expanded(input, shape);
      with_held(input.dtype(), [&]<class Given>(Given) {
        inputs_.emplace_back(xt::cast<T>(values_of<Given>(whole)));
      });
    }
  }

  const Flat<T>& operator()(const Term::Node& node) {
    if (node.operation == Op::input) return inputs_[static_cast<std::size_t>(node.number)];
    const auto found = known_.find(&node);
    return found != known_.end() ? found->second
                                 : known_.emplace(&node, value_of(node)).first->second;
  }

 private:
  Flat<T> value_of(const Term::Node& node) {
    if (node.operation == Op::constant)
      return xt::full_like(inputs_[0], static_cast<T>(node.number));
    const auto operand = [&](std::size_t k) -> const Flat<T>& {
      return (*this)(*node.operands()[k]);
    };
    const Flat<T>& a = operand(0);
    switch (node.operation) {
      case Op::negate: return -a;
      case Op::abs: return xt::abs(a);
      case Op::add: return a + operand(1);
      case Op::subtract: return a - operand(1);
      case Op::multiply: return a * operand(1);
      case Op::equal: return xt::cast<T>(xt::equal(a, operand(1)));
      case Op::unequal: return xt::cast<T>(xt::not_equal(a, operand(1)));
      case Op::both: return xt::cast<T>(xt::not_equal(a, 0) && xt::not_equal(operand(1), 0));
      case Op::either: return xt::cast<T>(xt::not_equal(a, 0) || xt::not_equal(operand(1), 0));
      case Op::fma: return a * operand(1) + operand(2);
      case Op::less: return xt::cast<T>(a < operand(1));
      case Op::less_equal: return xt::cast<T>(a <= operand(1));
      case Op::choose: return xt::where(xt::not_equal(a, 0), operand(1), operand(2));
      default: break;
    }
    if constexpr (std::integral<T>) {
      if (node.operation == Op::fmod)
        return a % xt::where(xt::equal(operand(1), -1), 1, operand(1));
      if (node.operation == Op::divide)
        return xt::vectorize([](T top, T bottom) { return bottom == -1 ? -top : top / bottom; })(
            a, operand(1));
      return xt::vectorize(integer_power)(a, operand(1));
    } else {
      switch (node.operation) {
        case Op::divide: return a / operand(1);
        case Op::pow: return xt::pow(a, operand(1));
        case Op::fmod: return xt::fmod(a, operand(1));
        case Op::atan2: return xt::atan2(a, operand(1));
        default: return real_function(node, a);
      }
    }
  }

  std::vector<Flat<T>> inputs_;
  std::unordered_map<const Term::Node*, Flat<T>> known_;
};

}  // namespace

std::vector<Tensor> Reference::map(std::span<const Term> terms, TensorList inputs, DType dtype) {
  const Shape shape = shape_of_all(inputs);
  const auto results_in = [&]<class T>(T) {
    Evaluation<T> evaluate(*this, inputs, shape);
    std::vector<Tensor> results;
    for (const Term& term : terms) results.push_back(rounded(evaluate(term.node()), shape, dtype));
    return results;
  };
  const bool is_real = std::ranges::any_of(inputs, is_floating, &Tensor::dtype);
  return is_real ? results_in(0.0L) : results_in(Size{});
}

void Reference::map_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                         TensorList inputs) {
  for (std::size_t k = 0; const Tensor& result : map(terms, inputs, targets[0]->dtype()))
    overwrite(*targets[k++], [&]<class T>(Flat<T>& values) { values = values_of<T>(result); });
}

}  // namespace spool::detail::reference
