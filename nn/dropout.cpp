#include <spool/autograd/ops/activations.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/nn/dropout.hpp>

namespace spool::nn {

Dropout::Dropout(double probability, Location location) {
  const detail::Constructing constructing(*this, location);
  p = detail::checked_probability("Dropout", "the probability", probability);
}

Tensor Dropout::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, detail::ModeAccess::flag(mode));
  return p == 0 ? x : dropout(x, p, mode.training());
}

}  // namespace spool::nn
