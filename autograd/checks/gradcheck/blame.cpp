#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <spool/autograd/checks/gradcheck/adjoints.hpp>
#include <spool/autograd/checks/gradcheck/blame.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {
namespace {

/// Each suspect costs a few more runs.
constexpr std::size_t most_suspects = 24;

Tensor differs(const Tensor& a, const Tensor& b) { return (a != b) & !(isnan(a) & isnan(b)); }

/// Two runs, a step either side.
struct Pair {
  Trace ahead, behind;
  double length;

  Tensor slope(std::size_t call, std::size_t k) const {
    return (ahead.calls[call].values[k] - behind.calls[call].values[k]) / (2 * length);
  }
  /// The difference between the one-sided slopes.
  Tensor gap(std::size_t call, std::size_t k, const Tensor& middle) const {
    return abs(ahead.calls[call].values[k] + behind.calls[call].values[k] - 2 * middle) / length;
  }
};

/// An op's change along its inputs' directions, by its backward functions and by its value.
struct Balance {
  double analytic = 0;
  double numeric = 0;
  double allowed = 0;

  double error() const { return std::fmin(std::abs(analytic - numeric), HUGE_VAL); }
  bool fails() const { return error() > allowed; }
};

struct Suspect {
  std::size_t call;
  /// The op's adjoints, where it is smooth.
  Tensors weights;
  Balance balance;
};

class BlameSearch {
 public:
  BlameSearch(const Problem& problem, const Resolution& resolution, Generator& generator)
      : problem_(problem),
        resolution_(resolution),
        generator_(generator),
        first_(trace(problem)),
        adjoints_(problem, first_, generator),
        kink_(adjoints_.kink) {
    for (Size k = 0; k < std::ssize(first_.leaves); ++k)
      places_[entry_of(first_.leaves[k])] = -1 - k;
    for (Size call = 0; call < std::ssize(first_.calls); ++call)
      places_[entry_of(first_.calls[call].entry)] = call;
  }

  std::optional<Finding> conclude(bool gradient_is_nan) {
    if (gradient_is_nan && adjoints_.nan_from_zero) return adjoints_.nan_from_zero;
    const Pair free = choose_directions();
    const Pair coarse = run_pair(directions_, resolution_.step),
               fine = run_pair(directions_, resolution_.step / 4);
    std::vector<Suspect> suspects;
    const Trace nudged = retrace(problem_, first_, directions_, resolution_.step * 1e-5);
    std::optional<Finding> rounding;
    for (std::size_t call = 0; call < first_.calls.size(); ++call) {
      if (directions_.calls[call].empty() || takes_from_another_thread(first_.calls[call]))
        continue;
      if (!resolution_.is_coarse && rounds_coarsely(call, coarse.ahead, nudged)) {
        if (!rounding) rounding = lost_precision(first_.calls[call]);
        continue;
      }
      if (auto suspect = examine(call, coarse, fine)) suspects.push_back(std::move(*suspect));
    }
    std::ranges::sort(suspects, std::greater{}, [](const Suspect& s) { return s.balance.error(); });
    suspects.resize(std::min(suspects.size(), most_suspects));

    std::optional<Finding> cut;
    const Suspect* hook = nullptr;
    double lost = 0;
    for (const Suspect& suspect : suspects) {
      if (const std::optional<Finding> found = find_cut(suspect, coarse)) {
        lost += suspect.balance.numeric - suspect.balance.analytic;
        if (!cut) cut = found;
      } else if (!is_identity(first_.calls[suspect.call])) {
        return blame_backward(suspect);
      } else if (hook == nullptr) {
        hook = &suspect;
      }
    }
    // A hook may be making up for a cut, as it does in an implicit gradient.
    if (hook != nullptr) {
      const Suspect& guilty = sole_cause(suspects, free).value_or(std::cref(*hook));
      const std::optional<Finding> found = find_cut(guilty, coarse);
      return found ? found : blame_backward(guilty);
    }
    // Cuts may cancel, as when a maximum is subtracted for safety and then added back.
    if (cut && !(std::abs(lost) <= resolution_.slope_error / 10 * largest_flow_)) return cut;
    return rounding ? rounding : kink_;
  }

 private:
  /// Gives a random direction to every element that the variables really move. Returns the runs in
  /// which only they do.
  Pair choose_directions() {
    for (const auto& variable : problem_.variables)
      directions_.variables.push_back(direction_for(variable.value));
    Pair free = run_pair(directions_, resolution_.step);
    directions_.calls.resize(first_.calls.size());
    for (std::size_t call = 0; call < first_.calls.size(); ++call) {
      if (!adjoints_.reach(first_.calls[call])) continue;
      for (std::size_t k = 0; const Tensor& value : first_.calls[call].values) {
        const Tensor moves = differs(free.ahead.calls[call].values[k], value) |
                             differs(free.behind.calls[call].values[k], value);
        const bool can_step =
            value.dtype() == DType::f64 || (resolution_.is_coarse && value.dtype() == DType::f32);
        directions_.calls[call].push_back(can_step ? where(moves, direction_for(value), 0)
                                                   : Tensor());
        ++k;
      }
    }
    return free;
  }

  /// Whether it works in less than f64, or most of what moves in a step stays put in a tiny one.
  bool rounds_coarsely(std::size_t index, const Trace& stepped, const Trace& nudged) const {
    const Call& call = first_.calls[index];
    const auto is_narrower = [](const Tensor& x) {
      return x.defined() && is_floating(x.dtype()) && x.dtype() != DType::f64;
    };
    for (const Tensor& input : call.inputs) {
      if (input.tracked() && is_narrower(input)) return true;
    }
    for (std::size_t k = 0; const Tensor& value : call.values) {
      if (is_narrower(value)) return true;
      const Tensor moves = abs(stepped.calls[index].values[k] - value) > 1e-9 * abs(value);
      const Tensor sticks = moves & (nudged.calls[index].values[k++] == value);
      if (2 * sum(sticks).item() > sum(moves).item()) return true;
    }
    return false;
  }

  /// Such an input moves in no known direction, so the op cannot be weighed.
  bool takes_from_another_thread(const Call& call) const {
    return std::ranges::any_of(call.edges(), [&](const Edge& edge) {
      return std::ranges::count(first_.on_other_threads, source_of(edge.input()).first) > 0;
    });
  }

  static bool is_identity(const Call& call) {
    return std::ranges::any_of(call.inputs, [&](const Tensor& input) {
      return input.defined() && &array_of(input) == &array_of(call.values[0]);
    });
  }

  /// Along the way that the variables really move, the suspects' errors add up to the whole error.
  /// This is the one without which they cancel, if there is one.
  std::optional<std::reference_wrapper<const Suspect>> sole_cause(
      const std::vector<Suspect>& suspects, const Pair& free) const {
    Directions real = directions_;
    for (std::size_t call = 0; call < real.calls.size(); ++call) {
      for (std::size_t k = 0; k < real.calls[call].size(); ++k) {
        if (real.calls[call][k].defined()) real.calls[call][k] = finite_part(free.slope(call, k));
      }
    }
    std::vector<double> errors;
    for (const Suspect& suspect : suspects) {
      const Balance balance = weigh(suspect.call, suspect.weights, free, real);
      errors.push_back(balance.numeric - balance.analytic);
    }
    const double total = std::reduce(errors.begin(), errors.end());
    for (std::size_t k = 0; k < errors.size(); ++k) {
      if (std::abs(total - errors[k]) < 1e-3 * std::abs(total)) return suspects[k];
    }
    return std::nullopt;
  }

  Tensor direction_for(const Tensor& value) {
    return where(value == 0, step_sizes(value), finite_part(abs(value))) *
           random_weights(value.shape(), generator_);
  }

  /// Where `directions` keeps the direction of an edge's input, or null if that is a constant.
  template <class Set>
  auto place_of(Set& directions, const Edge& edge) const -> decltype(directions.variables.data()) {
    const auto [source, k] = source_of(edge.input());
    const auto found = places_.find(source);
    if (found == places_.end()) return nullptr;
    if (found->second < 0) return &directions.variables[-1 - found->second];
    auto& results = directions.calls[found->second];
    return k < results.size() && results[k].defined() ? &results[k] : nullptr;
  }

  Pair run_pair(const Directions& directions, double length) const {
    return {retrace(problem_, first_, directions, length),
            retrace(problem_, first_, directions, -length), length};
  }

  Balance weigh(std::size_t call, const Tensors& weights, const Pair& runs,
                const Directions& directions) const {
    Balance balance;
    for (std::size_t k = 0; k < weights.size(); ++k) {
      if (!weights[k].defined()) continue;
      const Tensor terms = weights[k] * finite_part(runs.slope(call, k));
      balance.numeric += sum(terms).item();
      balance.allowed += resolution_.slope_error * length_of(terms) +
                         resolution_.slope_noise *
                             length_of(weights[k] * finite_part(first_.calls[call].values[k]));
    }
    const Tensors gradients = adjoints_.pulled_back(first_.calls[call], weights);
    for (std::size_t e = 0; e < gradients.size(); ++e) {
      const Tensor* direction = place_of(directions, first_.calls[call].edges()[e]);
      if (direction == nullptr || !gradients[e].defined()) continue;
      const Tensor terms = where(*direction == 0, 0, gradients[e] * *direction);
      balance.analytic += sum(terms).item();
      balance.allowed += resolution_.slope_error * length_of(finite_part(terms));
    }
    return balance;
  }

  std::optional<Suspect> examine(std::size_t call, const Pair& coarse, const Pair& fine) {
    const Tensors& values = first_.calls[call].values;
    const Tensors& adjoints = adjoints_.of(first_.calls[call]);
    Tensors random(values.size()), real(values.size());
    bool is_smooth = true;
    double rounding = 0;
    for (std::size_t k = 0; k < adjoints.size(); ++k) {
      if (!adjoints[k].defined() || !directions_.calls[call][k].defined()) continue;
      const Tensor slope = coarse.slope(call, k), gap = fine.gap(call, k, values[k]);
      const Tensor noise =
          resolution_.slope_noise * (finite_part(abs(values[k])) + largest_of(finite_part(slope)));
      // Curvature's gap shrinks with the step, and a kink's does not.
      const Tensor kinked = (gap > 100 * noise) & (gap > 0.6 * coarse.gap(call, k, values[k]));
      const Tensor smooth = (!kinked) & (abs(slope - fine.slope(call, k)) <=
                                         noise + resolution_.slope_error / 10 * abs(slope));
      if (!kink_ && holds_any(kinked & (adjoints[k] != 0)))
        kink_ = kink_at(first_.calls[call], "its slopes to the left and to the right differ here");
      is_smooth &= !holds_any((!smooth) & isfinite(values[k]));
      random[k] = where(smooth, random_weights(values[k].shape(), generator_), 0);
      real[k] = where(smooth, adjoints[k], 0);
      rounding += length_of(real[k] * finite_part(noise));
      largest_flow_ = std::max(largest_flow_, length_of(real[k] * finite_part(slope)));
    }
    if (std::ranges::none_of(real, &Tensor::defined) ||
        !weigh(call, random, coarse, directions_).fails())
      return std::nullopt;
    // This second test spares an op whose error cannot reach the result.
    const Balance balance = weigh(call, real, coarse, directions_);
    if (balance.error() <= balance.allowed + rounding ||
        (!is_smooth && !std::isfinite(balance.analytic)))
      return std::nullopt;
    return Suspect{call, real, balance};
  }

  std::optional<Finding> find_cut(const Suspect& suspect, const Pair& runs) const {
    const Call& call = first_.calls[suspect.call];
    const std::string op = to_string(call.op);
    if (call.edges().empty()) return cut_at(call, -1, op + " drops a gradient that matters");
    for (int k = 0; const Tensor& input : call.inputs) {
      if (input.defined() && !input.tracked() &&
          holds_any(differs(input, runs.ahead.calls[suspect.call].inputs[k]))) {
        return cut_at(
            call, k,
            fmt::format("input {} of {} changes with the checked values, but is untracked:\n"
                        "    it came from item(), to_vector(), from_xtensor() or code under NoGrad",
                        k, op));
      }
      ++k;
    }
    Directions others = directions_;
    for (const Edge& edge : call.edges()) {
      if (Tensor* direction = place_of(others, edge)) *direction = zeros_like(*direction);
    }
    const Trace held = retrace(problem_, first_, others, resolution_.step);
    for (std::size_t k = 0; k < call.values.size(); ++k) {
      const Tensor drift = finite_part(held.calls[suspect.call].values[k] - call.values[k]);
      if (largest_of(drift) > 1e-14 * largest_of(finite_part(call.values[k]))) {
        return cut_at(call, -1,
                      "the value of " + op + " depends on a tensor that it has no wrt() for");
      }
    }
    return std::nullopt;
  }

  /// Moves one input at a time, to see whose backward function is wrong.
  Finding blame_backward(const Suspect& suspect) const {
    Directions still = directions_;
    for (Tensor& direction : still.variables) direction = zeros_like(direction);
    for (Tensors& results : still.calls) {
      for (Tensor& direction : results)
        direction = direction.defined() ? zeros_like(direction) : direction;
    }
    const Edge* guilty = nullptr;
    Balance worst = suspect.balance;
    for (const Edge& edge : first_.calls[suspect.call].edges()) {
      Directions one = still;
      Tensor* direction = place_of(one, edge);
      if (direction == nullptr) continue;
      *direction = *place_of(directions_, edge);
      const Balance balance =
          weigh(suspect.call, suspect.weights, run_pair(one, resolution_.step), one);
      if (guilty != nullptr && balance.error() <= worst.error()) continue;
      guilty = &edge;
      worst = balance;
    }
    return wrong_backward(first_.calls[suspect.call], guilty, worst.analytic, worst.numeric);
  }

  const Problem& problem_;
  Resolution resolution_;
  Generator& generator_;
  Trace first_;
  Adjoints adjoints_;
  /// A call's index, or -1 minus a variable's.
  std::map<const Entry*, Size> places_;
  Directions directions_;
  /// The scale of the changes that reach the result.
  double largest_flow_ = 0;
  std::optional<Finding> kink_;
};

}  // namespace

std::optional<Finding> find_blame(const Problem& problem, const Resolution& resolution,
                                  bool gradient_is_nan, Generator& generator) {
  try {
    // Along one random direction, an op's errors may happen to cancel.
    std::optional<Finding> finding;
    for (int attempt = 0; attempt < 3 && !finding; ++attempt)
      finding = BlameSearch(problem, resolution, generator).conclude(gradient_is_nan);
    return finding;
  } catch (const Error&) {
    return std::nullopt;  // The moved values took another branch, or broke a check.
  }
}

}  // namespace spool::detail
