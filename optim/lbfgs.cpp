#include <algorithm>
#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/parameters/cell.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/module.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/optim/lbfgs.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::optim {
namespace {

using History = std::vector<std::array<Tensor, 2>>;

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item(); }
double largest(const Tensor& x) { return vector_norm(x, HUGE_VAL).item(); }

struct Point {
  Tensor position;
  double loss;
  Tensor gradient;
};

/// The loss as a function of all trainable parameters, joined into one f64 vector.
class Objective {
 public:
  Objective(nn::ModuleRef model, const std::function<Tensor()>& loss)
      : model_(model), loss_(loss), cells_(detail::parameter_cells(model)) {
    std::erase_if(cells_, [](const auto& cell) { return !cell->identity().trainable(); });
  }

  /// Where the model now is.
  Point here() const {
    const Tensor loss = loss_();
    const detail::UpdatePlan plan = detail::plan_update(model_, backward(loss));
    plan.require_complete("LBFGS", "freeze the parameters that it should leave alone");
    std::vector<Tensor> values, gradients;
    for (const detail::UpdateJob& job : plan.jobs) {
      values.push_back(to(flatten(detach(job.cell->value())), DType::f64));
      gradients.push_back(to(flatten(job.gradient.dense(job.cell->shape())), DType::f64));
    }
    return {cat(values), loss.item(), cat(gradients)};
  }

  void move_to(const Tensor& position) const {
    Size start = 0;
    for (const auto& cell : cells_) {
      const Size end = start + cell->value().numel();
      // A probe that overflows is only a step too long.
      const Tensor part = to(slice(position, 0, std::exchange(start, end), end), cell->dtype());
      cell->store(cell->adopt(reshape(part, cell->shape())));
    }
  }

 private:
  nn::ModuleRef model_;
  const std::function<Tensor()>& loss_;
  std::vector<std::shared_ptr<detail::Cell>> cells_;
};

/// Minus the inverse Hessian that the history implies, times the gradient: the two-loop recursion.
Tensor descent_direction(const History& history, const Tensor& gradient) {
  Tensor direction = -gradient;
  if (history.empty()) return direction * std::min(1.0, 1 / sum(abs(gradient)).item());
  std::vector<double> shares(history.size()), curvatures(history.size());
  for (std::size_t k = history.size(); k-- > 0;) {
    const auto& [move, change] = history[k];
    curvatures[k] = dot(move, change);
    shares[k] = dot(move, direction) / curvatures[k];
    direction -= shares[k] * change;
  }
  direction *= curvatures.back() / dot(history.back()[1], history.back()[1]);
  for (std::size_t k = 0; k < history.size(); ++k) {
    const auto& [move, change] = history[k];
    direction += (shares[k] - dot(change, direction) / curvatures[k]) * move;
  }
  return direction;
}

struct Probe {
  double length;
  double slope;
  Point point;
};

/// The minimum of the cubic through two probes if that is well inside them, and otherwise their
/// middle.
double between(const Probe& a, const Probe& b) {
  const double bend = a.slope + b.slope - 3 * (a.point.loss - b.point.loss) / (a.length - b.length);
  const double root =
      std::copysign(std::sqrt(bend * bend - a.slope * b.slope), b.length - a.length);
  const double share = (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return std::lerp(b.length, a.length, std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.5);
}

/// A point along `direction` that meets the strong Wolfe conditions, or else the lowest that was
/// tried.
Point line_search(const Objective& objective, const Point& start, const Tensor& direction,
                  double length) {
  constexpr double sufficient_decrease = 1e-4, flattening = 0.9;
  constexpr int most_probes = 25;
  const double first_slope = dot(start.gradient, direction);
  Probe best{0, first_slope, start};
  std::optional<Probe> bound;
  for (int count = 0; count < most_probes; ++count) {
    objective.move_to(start.position + length * direction);
    const Point point = objective.here();
    const Probe probe{length, dot(point.gradient, direction), point};
    if (!(point.loss <= start.loss + sufficient_decrease * length * first_slope &&
          point.loss < best.point.loss)) {
      bound = probe;
    } else if (std::abs(probe.slope) <= -flattening * first_slope) {
      return point;
    } else {
      if (probe.slope * (bound ? bound->length - length : 1) >= 0) bound = best;
      best = probe;
    }
    length = bound ? between(best, *bound) : 3 * length;
  }
  objective.move_to(best.point.position);
  return best.point;
}

}  // namespace

double LBFGS::step(nn::ModuleRef model, const std::function<Tensor()>& loss) {
  if (!(options.lr > 0) || options.history_size < 1) {
    detail::fail("LBFGS: lr is {} and history_size {}; both must be positive", options.lr,
                 options.history_size);
  }
  const Objective objective(model, loss);
  const Point first = objective.here();
  if (!std::isfinite(first.loss + largest(first.gradient)))
    detail::fail("LBFGS: the loss or its gradient is not finite at the start");
  History history = history_;
  if (!history.empty() && history[0][0].shape() != first.position.shape()) history.clear();
  Point point = first;
  try {
    for (Size iteration = 0;
         iteration < options.max_iter && largest(point.gradient) > options.tolerance_grad;
         ++iteration) {
      const Point next =
          line_search(objective, point, descent_direction(history, point.gradient), options.lr);
      const Tensor move = next.position - point.position, change = next.gradient - point.gradient;
      const double gain = point.loss - next.loss;
      point = next;
      if (gain == 0) history.clear();  // It led nowhere, so the next call starts down the gradient.
      // The curvature must be positive beyond rounding, in whatever units the two have.
      if (dot(move, change) > 1e-14 * sum(abs(move * change)).item())
        history.push_back({move, change});
      if (std::ssize(history) > options.history_size) history.erase(history.begin());
      if (largest(move) <= options.tolerance_change || gain < options.tolerance_change) break;
    }
  } catch (...) {
    objective.move_to(first.position);
    throw;
  }
  history_ = std::move(history);
  return point.loss;
}

}  // namespace spool::optim
