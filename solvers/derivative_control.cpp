#include <spool/autograd/tape/sweep.hpp>
#include <spool/solvers/detail/derivative_control.hpp>
#include <spool/solvers/detail/linearization.hpp>

namespace spool::detail::solving {

bool DerivativeControl::accepts(const Interval& interval, const Step& step, double length,
                                const Tensor& y) {
  constexpr int most_trusted_steps = 16;
  constexpr double loosest = 0.02;
  if (!rejected_ && length <= 1.02 * limit_ && ++trusted_steps_ < most_trusted_steps) return true;
  trusted_steps_ = 0;
  const double error = error_of(interval, step, y);
  if (rejected_ && rejected_->error < loosest) {
    // A smooth error falls with the fifth power of the length. That of a kink, as in relu, falls
    // slowly or all at once, and is not worth the steps that it would take.
    const double order = std::log(rejected_->error / error) / std::log(rejected_->length / length);
    slack_ = std::clamp(order > 3 && order < 9 ? slack_ / 32 : slack_ * 32, 1.0,
                        std::max(loosest / tolerance_, 1.0));
  }
  const double excess = error / (slack_ * tolerance_), growth = growth_for(excess);
  const bool is_accepted = excess <= 1 || length <= 1.02 * shortest_;
  rejected_ = is_accepted ? std::nullopt : std::optional(Trial{length, error});
  limit_ = std::max(growth * length, shortest_);
  is_binding_ = growth < 2;
  return is_accepted;
}

double DerivativeControl::error_of(const Interval& interval, const Step& step,
                                   const Tensor& y) try {
  const Searching searching;
  const Linearization both(
      f_.op,
      [&](const Tensor& from) {
        Stages stages(f_, interval, step, from);
        stages.finish();
        return stack({stages.end(), stages.error()});
      },
      y);
  Tensors sources = both.interior().sources();
  sources.push_back(both.argument());
  const auto sizes_of_gradients = [&](const Tensor& of_end, const Tensor& of_error) {
    const Gradients found = sweep({both.result()}, {stack({of_end, of_error})},
                                  {.retain = true,
                                   .targets = TensorList(sources),
                                   .stop_at_targets = true,
                                   .continues_outer = true});
    std::vector<double> sizes;
    for (const Tensor& source : sources) sizes.push_back(worst_of(abs(found.get_or_zeros(source))));
    return sizes;
  };
  const Tensor probe = probe_like(y), none = zeros_like(probe);
  const std::vector<double> sizes = sizes_of_gradients(probe, none),
                            errors = sizes_of_gradients(none, probe);
  // A gradient that should be zero is all rounding errors.
  const double noise = 16 * epsilon_of(y) * std::ranges::max(sizes);
  double worst = 0;
  for (std::size_t k = 0; k < sources.size(); ++k) {
    double size = sizes[k];
    if (k + 1 < sources.size()) {
      double& largest = sizes_[entry_of(sources[k])->number];
      size = largest = std::fmax(largest, size);
    }
    worst = std::fmax(worst, errors[k] / (size + noise / tolerance_));
  }
  return worst;
} catch (const Error&) {
  // Nobody may ever ask for the derivative that is missing. If they do, they get this error then.
  return 0;
}

}  // namespace spool::detail::solving
