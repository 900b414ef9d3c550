#include <spool/autograd/ops/activations.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/nn/dropout.hpp>

namespace spool::nn {

Dropout::Dropout(double probability)
    : p(detail::checked_probability("Dropout", "the probability", probability)) {}

Tensor Dropout::operator()(const Tensor& x) const {
  return p == 0 ? x : dropout(x, p, mode.training());
}

}  // namespace spool::nn
