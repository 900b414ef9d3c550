#include <algorithm>
#include <cmath>

#include <spool/autograd/tape/entry.hpp>
#include <spool/optim/clipping.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::optim {

double clip_grad_norm(Gradients& gradients, double limit) {
  if (!(limit >= 0))
    detail::fail("clip_grad_norm: the limit is {}; it must not be negative", limit);
  const auto& items = detail::GradientsAccess::items(gradients);
  const auto is_parameter = [](const detail::LeafGradient& item) {
    return entry_of(item.leaf)->kind == detail::Entry::Kind::parameter;
  };
  const bool has_parameters = std::ranges::any_of(items, is_parameter);
  std::vector<Tensor> counted;
  for (const auto& item : items) {
    if (is_parameter(item) || !has_parameters) counted.push_back(item.gradient.values);
  }
  for (const Tensor& x : counted)
    detail::refuse_batched("clip_grad_norm", x, "use the norms() of per_example_gradients");
  const double norm = std::sqrt(primitives::sum_of_squares(counted));
  if (norm > limit && std::isfinite(norm)) gradients *= limit / norm;
  return norm;
}

}  // namespace spool::optim
