#include <algorithm>
#include <cmath>
#include <numeric>

#include <spool/autograd/checks/gradcheck/compare.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/shapes.hpp>

namespace spool::detail {
namespace {

constexpr std::size_t most_directions = 8;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// The change in the outputs over one step, as the tape predicts it and as measured.
struct Trial {
  Tensor analytic;
  Tensor numeric;
  /// For each output, its error over the error allowed. Up to 1 passes.
  Tensor excess;

  double worst() const { return largest_of(excess); }
};

class Comparer {
 public:
  Comparer(const Problem& problem, const GradcheckOptions& options, Generator& generator)
      : problem_(problem),
        tolerance_(options.tolerance),
        resolution_(options.step),
        generator_(generator),
        leaves_(problem.leaves()),
        result_(problem.evaluate(leaves_)) {
    for (const auto& variable : problem.variables) units_.push_back(step_sizes(variable.value));
    measure_noise();
  }

  Size input_count() const {
    return std::transform_reduce(units_.begin(), units_.end(), Size{0}, std::plus{},
                                 std::mem_fn(&Tensor::numel));
  }
  Size output_count() const { return result_.numel(); }

  Comparison by_elements() {
    Comparison comparison{
        .method = fmt::format("the full {} x {} Jacobian", output_count(), input_count())};
    if (output_count() == 0) return comparison;
    const Tensors jacobians = full_jacobians();
    double worst = 1;
    for (std::size_t k = 0; k < units_.size(); ++k) {
      const Tensor units = flatten(units_[k]);
      const double step = step_for(k, largest_of(jacobians[k] * units));
      for (Size i = 0; i < units.numel(); ++i) {
        const double length = step * units[i].item();
        if (length == 0) continue;
        const Tensor analytic = select(jacobians[k], 1, i) * length;
        Tensors direction(units_.size());
        direction[k] = where(within(k, i, i + 1), length, 0.0);
        note_signal(abs(analytic) / noise_, step);
        const Trial trial = attempt(direction, analytic, largest_of(analytic) / 1000, step);
        if (trial.worst() <= worst) continue;
        worst = trial.worst();
        const Size output = argmax(trial.excess).to_vector<Size>()[0];
        comparison.mismatch = mismatch_at(k, i, trial, output, length);
        comparison.output = problem_.describe_output(output);
      }
    }
    return comparison;
  }

  Comparison by_directions() {
    // An output that is mostly rounding, as under an additive mask, must not drown the others.
    projection_ = random_weights({output_count()}, generator_) *
                  where(noise_ > usual_noise_, usual_noise_ / noise_, 1);
    usual_noise_ = length_of(noise_ * projection_);
    noise_ = full({1}, usual_noise_);
    const Tensors gradients = pull(projection_);
    std::vector<std::size_t> order(units_.size());
    std::vector<double> sizes;
    for (std::size_t k = 0; k < units_.size(); ++k) {
      const double step = step_for(k, length_of(gradients[k] * units_[k]));
      largest_step_ = std::max(largest_step_, step);
      steps_.push_back(step * units_[k] * random_weights(units_[k].shape(), generator_));
      changes_.push_back(where(steps_[k] == 0, 0, gradients[k] * steps_[k]));
      sizes.push_back(std::fmin(length_of(changes_[k]), infinity));
      note_signal(sizes[k] / noise_, step);
      order[k] = k;
    }
    // Tensors whose gradients are alike in size share a direction, so that none drowns another.
    std::ranges::sort(order, {}, [&](std::size_t k) { return sizes[k]; });
    const std::size_t groups = std::min(order.size(), most_directions);
    Comparison comparison{
        .output = "a random sum of the outputs",
        .method = fmt::format("{} random directions through {} elements", groups, input_count())};
    for (std::size_t group = 0; group < groups && !comparison.mismatch; ++group) {
      const std::size_t first = order.size() * group / groups;
      const auto members =
          std::span(order).subspan(first, order.size() * (group + 1) / groups - first);
      if (along(members).worst() > 1) comparison.mismatch = narrow_down(members);
    }
    return comparison;
  }

  /// Above their own rounding in a step of one unit, but not in the steps that were taken.
  bool is_drowned() const { return clearest_ < 3 && strongest_ > 100; }

 private:
  /// Takes predicted changes over the noise.
  void note_signal(const Tensor& ratios, double step) {
    const double best = largest_of(where(isnan(ratios), 0, ratios));
    clearest_ = std::max(clearest_, best);
    strongest_ = std::max(strongest_, best / step);
  }

  Tensors random_direction() const {
    Tensors direction;
    for (const Tensor& unit : units_)
      direction.push_back(unit * random_weights(unit.shape(), generator_));
    return direction;
  }

  Tensor value_at(const Tensors& direction, double step) const {
    return value_of(problem_.evaluate(problem_.leaves(direction, step)));
  }

  /// NaN if the step leaves the function's domain.
  Tensor value_or_nan(const Tensors& direction, double step) const {
    try {
      return value_at(direction, step);
    } catch (const Error&) {
      return full_like(result_, std::numeric_limits<double>::quiet_NaN());
    }
  }

  void measure_noise() {
    const Tensor value = value_of(result_);
    const Tensor ulps = abs(value) * std::numeric_limits<double>::epsilon();
    const Tensor moves =
        !(abs(value_or_nan(random_direction(), resolution_.step) - value) <= 1e4 * ulps);
    const Tensor scale = 1 + maximum(abs(value), largest_of(where(moves, value, 0)));
    Tensor jitter = ulps;
    for (int probe = 0; probe < 3; ++probe) {
      const Tensors direction = random_direction();
      const Tensor bend = abs(value_or_nan(direction, resolution_.probe) +
                              value_or_nan(direction, -resolution_.probe) - 2 * value);
      jitter = maximum(jitter, where(bend < resolution_.jump * scale, bend, 0));
    }
    // An element may look quiet by chance, so each takes the largest noise of its output. The mere
    // size of one that hardly moves, as in a mask, says nothing of the others.
    const Tensor telling = where(moves | (jitter > 4 * ulps), jitter, 0);
    Tensors parts;
    Size start = 0;
    for (const auto& output : problem_.outputs) {
      const Size count = output.shape.numel();
      parts.push_back(full({count}, largest_of(slice(telling, 0, start, start + count))));
      start += count;
    }
    const double margin = resolution_.is_coarse ? 4 : 16;
    noise_ = output_noise_ = margin * maximum(jitter, cat(parts));
    usual_noise_ = margin * largest_of(largest_of(telling) > 0 ? telling : jitter);
  }

  /// A relative step that moves the outputs well clear of their noise, given a unit step's effect.
  double step_for(std::size_t k, double effect) const {
    const double longest = std::max(1e-3, 1e-5 / std::max(largest_of(units_[k]), 1e-290));
    return std::fmax(resolution_.step, std::fmin(usual_noise_ / (tolerance_ * effect), longest));
  }

  Tensors pull(const Tensor& seed) const {
    const auto same_cells = problem_.cells_at(leaves_);
    const Gradients found =
        sweep({result_}, {seed}, {.retain = true, .targets = TensorList(leaves_)});
    Tensors gradients;
    for (const Tensor& leaf : leaves_) gradients.push_back(found.get_or_zeros(leaf));
    return gradients;
  }

  /// `[outputs, elements]` for each variable.
  Tensors full_jacobians() const {
    std::vector<Tensors> rows(leaves_.size());
    const Tensor positions = arange(output_count());
    for (Size output = 0; output < output_count(); ++output) {
      // A seed of 1 would hide a backward function that is not linear in dy.
      const double weight = output % 2 == 0 ? -0.75 : 1.25;
      const Tensors gradients = pull(where(positions == output, weight, 0.0));
      for (std::size_t k = 0; k < rows.size(); ++k)
        rows[k].push_back(flatten(gradients[k]) / weight);
    }
    Tensors jacobians;
    for (const Tensors& own : rows) jacobians.push_back(stack(own));
    return jacobians;
  }

  /// Which outputs change about as much in each half of a step, as none does beside a kink.
  Tensor moves_steadily(const Tensor& behind, const Tensor& ahead) const {
    return 2 * abs(ahead + behind - 2 * value_of(result_)) < abs(ahead - behind);
  }

  /// Measures the change over a step, and then over shorter ones until they agree with the
  /// prediction or with each other: the first may have crossed a kink, or left the domain.
  Trial attempt(const Tensors& direction, const Tensor& analytic, double floor, double step) const {
    Trial best;
    Tensor previous, least_move, steady_change;
    // `longest` is the share of the step that the function accepts.
    double share = 1, longest = 1;
    while (share * step > longest * resolution_.step / 1000) {
      Tensor ahead, behind;
      try {
        ahead = value_at(direction, share);
        behind = value_at(direction, -share);
      } catch (const Error&) {
        if (share * step < 1e-12) throw;
        longest = share /= 8;
        continue;
      }
      Tensor numeric = (ahead - behind) / (2 * share);
      // An output that moved steadily and now stands still has not gone flat: the step has fallen
      // below a rounding that the noise does not show, and shorter ones could only agree by chance.
      if (!previous.defined()) {
        steady_change = where(moves_steadily(behind, ahead), abs(numeric), 0);
      } else if (holds_any((numeric == 0) & (share * steady_change > 100 * output_noise_))) {
        break;
      }
      if (projection_.defined()) numeric = sum(numeric * projection_, 0, {.keepdim = true});
      Tensor allowed =
          tolerance_ * (abs(numeric) + floor) + noise_ * std::min(1 / share, 8 / longest);
      const Tensor moved = previous.defined() ? abs(numeric - previous) : Tensor();
      const bool settled = moved.defined() && all(moved <= allowed).item() != 0;
      if (moved.defined()) {
        // What is left of the truncation error is a fraction of how far the estimate moved. A move
        // that grows as the step shrinks is rounding, and excuses nothing.
        least_move = least_move.defined() ? where(least_move < moved, least_move, moved) : moved;
        allowed += finite_part(least_move / 5);
      }
      const Tensor error = abs(numeric - analytic);
      const Trial trial{
          analytic, numeric,
          where(error == 0, 0, where(isnan(error / allowed), infinity, error / allowed))};
      if (!best.excess.defined() || trial.worst() <= 1 || std::isinf(best.worst()) || settled)
        best = trial;
      if (trial.worst() <= 1 || settled || (problem_.rounds_to_f32 && !resolution_.is_coarse))
        break;
      previous = numeric;
      share /= 8;
    }
    return best;
  }

  /// A mask of the row-major positions [first, last) in variable `k`.
  Tensor within(std::size_t k, Size first, Size last) const {
    const Tensor positions = reshape(arange(units_[k].numel()), units_[k].shape());
    return (positions >= first) & (positions < last);
  }

  Trial along(std::span<const std::size_t> members,
              const Tensor& mask = full({}, 1, DType::boolean)) const {
    Tensors direction(units_.size());
    double change = 0, size = 0;
    for (const std::size_t k : members) {
      direction[k] = where(mask, steps_[k], 0);
      const Tensor changes = where(mask, changes_[k], 0);
      change += sum(changes).item();
      size = std::hypot(size, length_of(changes));
    }
    return attempt(direction, full({1}, change), size, largest_step_);
  }

  /// Bisects a failing direction down to one element.
  GradcheckResult::Mismatch narrow_down(std::span<const std::size_t> members) const {
    while (members.size() > 1) {
      const auto low = members.first(members.size() / 2), high = members.subspan(low.size());
      members = along(low).worst() >= along(high).worst() ? low : high;
    }
    const std::size_t k = members[0];
    Size first = 0, last = units_[k].numel();
    while (last - first > 1) {
      const Size middle = std::midpoint(first, last);
      const bool is_low = along(members, within(k, first, middle)).worst() >=
                          along(members, within(k, middle, last)).worst();
      (is_low ? last : first) = middle;
    }
    return mismatch_at(k, first, along(members, within(k, first, last)), 0,
                       flatten(steps_[k])[first].item());
  }

  GradcheckResult::Mismatch mismatch_at(std::size_t k, Size element, const Trial& trial,
                                        Size output, double length) const {
    return {problem_.variables[k].name, position_of(element, units_[k].shape()),
            trial.analytic[output].item() / length, trial.numeric[output].item() / length};
  }

  const Problem& problem_;
  double tolerance_;
  Resolution resolution_;
  Generator& generator_;
  Tensors leaves_;
  Tensor result_;
  Tensors units_;
  /// The rounding error of each output, and of each compared value.
  Tensor output_noise_, noise_;
  /// The largest among the values that move.
  double usual_noise_ = 0;
  /// The largest predicted change over its noise, in the step taken and in a step of one unit.
  double clearest_ = 0, strongest_ = 0;
  // For random directions: the outputs' weights, each variable's step, and its predicted effect.
  Tensor projection_;
  Tensors steps_;
  Tensors changes_;
  double largest_step_ = resolution_.step;
};

}  // namespace

Comparison compare_derivatives(const Problem& problem, const GradcheckOptions& options,
                               Generator& generator) {
  Comparer comparer(problem, options, generator);
  const bool is_small =
      std::max(comparer.input_count(), comparer.output_count()) <= options.full_jacobian_limit;
  Comparison comparison = is_small ? comparer.by_elements() : comparer.by_directions();
  comparison.is_drowned = comparer.is_drowned();
  return comparison;
}

}  // namespace spool::detail
